package auth

import "github.com/sluicemq/sluice/acl"

type (
	// Operation is something that is done to a resource.
	Operation = acl.Operation
	// Operations is a set of them, with the bits of Kafka's authorized-operations fields.
	Operations = acl.Operations
	// Resource is one thing that rules guard.
	Resource = acl.Resource
)

// The operations that can be asked for.
const (
	Read            = acl.Read
	Write           = acl.Write
	Create          = acl.Create
	Delete          = acl.Delete
	Alter           = acl.Alter
	Describe        = acl.Describe
	ClusterAction   = acl.ClusterAction
	DescribeConfigs = acl.DescribeConfigs
	AlterConfigs    = acl.AlterConfigs
	IdempotentWrite = acl.IdempotentWrite
)

// Topic returns the resource that is the topic with that name, whether or not it exists.
func Topic(name string) Resource { return Resource{Type: acl.Topic, Name: name} }

// Group returns the resource that is a consumer group.
func Group(name string) Resource { return Resource{Type: acl.Group, Name: name} }

// TransactionalID returns the resource that is a transactional id.
func TransactionalID(name string) Resource { return Resource{Type: acl.TransactionalID, Name: name} }

// Cluster returns the resource that is the cluster.
func Cluster() Resource { return Resource{Type: acl.Cluster, Name: acl.ClusterName} }

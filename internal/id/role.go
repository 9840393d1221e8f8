package id

// Role is what a node does in the cluster. Its text is stored and gossiped.
type Role string

// The roles.
const (
	RoleBroker     Role = "broker"
	RoleController Role = "controller"
)

package grpcapi

import (
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// countedMethod says how the calls of one method are counted.
type countedMethod struct {
	counter *metrics.RequestCounter
	stream  bool
	// byBatch is for Produce, whose handler counts each batch with its duration and its error.
	byBatch bool
	errors  errorPaths
}

// countMethods returns Sluice's own methods by their full names. Health, reflection and unknown ones are not counted.
func countMethods(registry *metrics.Registry, services map[string]grpc.ServiceInfo) map[string]*countedMethod {
	methods, kinds := map[string]*countedMethod{}, []string{}
	for service, info := range services {
		for _, m := range info.Methods {
			name := "/" + service + "/" + m.Name
			found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + m.Name))
			if described, ok := found.(protoreflect.MethodDescriptor); ok && strings.HasPrefix(name, ownMethods) {
				kinds = append(kinds, m.Name)
				methods[name] = &countedMethod{
					stream: m.IsClientStream || m.IsServerStream, byBatch: name == sluicev1.LogService_Produce_FullMethodName,
					errors: errorPathsOf(described.Output(), map[protoreflect.FullName]bool{}),
				}
			}
		}
	}
	counters := registry.CountRequests(metrics.GRPC, kinds)
	for name, m := range methods {
		m.counter = counters[name[strings.LastIndexByte(name, '/')+1:]]
	}
	return methods
}

// countedCall counts one call by gRPC's statistics, which have its times already, and also see what is refused
// before a handler runs.
type countedCall struct {
	method *countedMethod // nil if the call is not counted
	heard  atomic.Bool    // a stream has had a message
	errors metrics.Errors // in a unary call's response
}

func (c *countedCall) received() {
	if m := c.method; m != nil && m.stream {
		if !c.heard.Load() {
			c.heard.Store(true)
		}
		if !m.byBatch {
			m.counter.Received()
		}
	}
}

func (c *countedCall) sent(response any) {
	m := c.method
	if m == nil || m.byBatch {
		return
	}
	var found metrics.Errors
	switch r := response.(type) {
	case *wire.FetchResponse:
		for i := range r.Results {
			found.Add(errcode.Code(r.Results[i].Error.GetCode()))
		}
	case proto.Message:
		found = m.errors.find(r.ProtoReflect(), found)
	}
	if m.stream {
		m.counter.Failed(found)
	} else {
		c.errors = found
	}
}

func (c *countedCall) ended(end *stats.End) {
	m := c.method
	if m == nil {
		return
	}
	switch code := codeOfStatus(end.Error); {
	case !m.stream:
		c.errors.Add(code)
		m.counter.Answered(end.EndTime.Sub(end.BeginTime), c.errors)
	case code == errcode.None:
	case c.heard.Load():
		m.counter.Failed(metrics.ErrorsOf(code))
	default:
		m.counter.Refused(code)
	}
}

// codeOfStatus returns the error with which a call ended. That its caller has gone is none.
func codeOfStatus(err error) errcode.Code {
	if err == nil {
		return errcode.None
	}
	if e := wire.ErrorOf(err); e != nil {
		return errcode.Code(e.GetCode())
	}
	switch status.Code(err) { // gRPC's own
	case codes.DeadlineExceeded:
		return errcode.RequestTimedOut
	case codes.ResourceExhausted:
		return errcode.MessageTooLarge
	case codes.Internal, codes.Unimplemented: // it could not be decoded or decompressed
		return errcode.InvalidRequest
	default:
		return errcode.None
	}
}

// errorPaths has the fields of a message that are Errors or lead to some.
type errorPaths []errorPath

type errorPath struct {
	field  protoreflect.FieldDescriptor
	within errorPaths // nil if the field is an Error
}

// errorPathsOf does not go into maps, nor again into the messages that it is within.
func errorPathsOf(message protoreflect.MessageDescriptor, outer map[protoreflect.FullName]bool) (paths errorPaths) {
	outer[message.FullName()] = true
	defer delete(outer, message.FullName())
	for i := range message.Fields().Len() {
		switch field := message.Fields().Get(i); {
		case field.Message() == nil || field.IsMap() || outer[field.Message().FullName()]:
		case field.Message().FullName() == proto.MessageName(new(sluicev1.Error)):
			paths = append(paths, errorPath{field: field})
		default:
			if within := errorPathsOf(field.Message(), outer); within != nil {
				paths = append(paths, errorPath{field, within})
			}
		}
	}
	return paths
}

// find returns found with the errors in m.
func (paths errorPaths) find(m protoreflect.Message, found metrics.Errors) metrics.Errors {
	for _, p := range paths {
		switch {
		case !m.Has(p.field):
		case p.field.IsList():
			list := m.Get(p.field).List()
			for i := range list.Len() {
				found = p.find(list.Get(i).Message(), found)
			}
		default:
			found = p.find(m.Get(p.field).Message(), found)
		}
	}
	return found
}

func (p errorPath) find(m protoreflect.Message, found metrics.Errors) metrics.Errors {
	if e, ok := m.Interface().(*sluicev1.Error); ok {
		found.Add(errcode.Code(e.GetCode()))
	}
	return p.within.find(m, found)
}

package kafkaapi

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/api/kafka/frame"
	"github.com/sluicemq/sluice/internal/metrics"
)

// requestTable lists all that the door serves. ApiVersions and docs/kafka.md are made from it.
func requestTable() table {
	return newTable(
		raw(kmsg.Produce, 0, 12, math.MaxInt32, (*conn).produce).inPipeline().
			noting("Versions 0 to 2 are listed for librdkafka's sake, and answer `UNSUPPORTED_VERSION`."),
		raw(kmsg.Fetch, 4, 17, maxFetchRequest, (*conn).fetch).noting("Fetch sessions are declined."),
		decoded(1, 10, (*conn).listOffsets),
		decoded(0, 13, (*conn).metadata),
		decoded(0, 9, (*conn).offsetCommit).noting("A retention time or a timestamp in the request is ignored."),
		decoded(0, 9, (*conn).offsetFetch),
		decoded(0, 6, (*conn).findCoordinator),
		decoded(0, 9, (*conn).joinGroup),
		decoded(0, 4, (*conn).heartbeat),
		decoded(0, 5, (*conn).leaveGroup),
		decoded(0, 5, (*conn).syncGroup),
		decoded(0, 6, (*conn).describeGroups),
		decoded(0, 5, (*conn).listGroups),
		decoded(0, 2, (*conn).deleteGroups),
		decoded(0, 0, (*conn).offsetDelete),
		decoded(0, 1, (*conn).consumerGroupHeartbeat),
		decoded(0, 1, (*conn).consumerGroupDescribe),
		decoded(0, 4, (*conn).apiVersions),
		decoded(0, 1, (*conn).saslHandshake).noting("SCRAM-SHA-256, SCRAM-SHA-512, and PLAIN over TLS. After version 0 the messages come as bare frames."),
		decoded(0, 2, (*conn).saslAuthenticate).noting("Sessions have no lifetime. A client may authenticate again, as the same user."),
		decoded(0, 7, (*conn).createTopics),
		decoded(0, 6, (*conn).deleteTopics),
		decoded(0, 2, (*conn).deleteRecords),
		decoded(0, 5, (*conn).initProducerID),
		decoded(0, 4, (*conn).offsetForLeaderEpoch),
		decoded(0, 4, (*conn).describeConfigs).noting("Topics, the broker that is asked, and the cluster (the broker with the empty name)."),
		decoded(0, 2, (*conn).alterConfigs).noting("Topics and the cluster, but not one broker."),
		decoded(0, 4, (*conn).describeLogDirs),
		decoded(0, 3, (*conn).createPartitions),
		decoded(0, 1, (*conn).incrementalAlterConfigs).noting("Topics and the cluster, but not one broker."),
		decoded(0, 2, (*conn).electLeaders).noting("Up to 10,000 elections in a request."),
		decoded(0, 0, (*conn).alterPartitionReassignments).noting("Up to 20,000 partitions in a request."),
		decoded(0, 0, (*conn).listPartitionReassignments),
		decoded(0, 2, (*conn).describeQuorum).noting("The observers are controllers that are catching up; brokers are not listed."),
		decoded(0, 0, (*conn).describeUserSCRAMCredentials),
		decoded(0, 0, (*conn).alterUserSCRAMCredentials).noting("One request may change both mechanisms of a user."),
		decoded(0, 2, (*conn).describeCluster),
		decoded(0, 0, (*conn).describeProducers),
		decoded(0, 0, (*conn).unregisterBroker).noting("A broker that holds replicas is refused with `POLICY_VIOLATION`; `sluice broker decommission` empties it."),
		decoded(0, 3, (*conn).addPartitionsToTxn).noting("Later versions are for Kafka's own brokers."),
		decoded(0, 4, (*conn).addOffsetsToTxn),
		decoded(0, 5, (*conn).endTxn),
		decoded(0, 5, (*conn).txnOffsetCommit),
		decoded(0, 3, (*conn).describeACLs).noting("ACLs can be managed before they are enforced, so `SECURITY_DISABLED` is never the answer."),
		decoded(0, 3, (*conn).createACLs).noting("Up to 10,000 in a request. A principal must begin with `User:`, and a host be an IP address or `*`."),
		decoded(0, 3, (*conn).deleteACLs).noting("Up to 10,000 in a request."),
		decoded(0, 1, (*conn).describeClientQuotas),
		decoded(0, 1, (*conn).alterClientQuotas).noting("`producer_byte_rate` and `consumer_byte_rate`, by `user` and `client-id`. Other keys, and `ip`, are refused."),
		decoded(0, 0, (*conn).describeTransactions),
		decoded(0, 1, (*conn).listTransactions),
	)
}

// kmsg checks each count against the bytes that are left, but its structs are many times the size of the bytes
// that they come from. So the requests that it decodes have a limit of their own, and are charged a multiple of
// their size.
const (
	maxDecodedRequest = 2 << 20
	decodingCost      = 16
)

// kind is one kind of request.
type kind struct {
	key            kmsg.Key
	oldest, newest int16
	flexibleFrom   int16 // the first version with compact lengths and tagged fields
	maxSize        int
	pipelined      bool // it does not wait for the requests before it
	note           string
	counter        *metrics.RequestCounter
	// serve answers a request, or takes a ticket to answer it later. An error closes the connection.
	serve func(*conn, request) error
}

// raw makes the row of a request that reads its own body and writes its own reply.
func raw(key kmsg.Key, oldest, newest int16, maxSize int, serve func(*conn, request) error) *kind {
	k := &kind{key: key, oldest: oldest, newest: newest, maxSize: maxSize, serve: serve}
	for probe := key.Request(); k.flexibleFrom <= newest && !probe.IsFlexible(); probe.SetVersion(k.flexibleFrom) {
		k.flexibleFrom++
	}
	return k
}

// decoded makes the row of a request that kmsg decodes. The handler may block, and need not set its reply's version.
func decoded[Body any, Request interface {
	*Body
	kmsg.Request
}, Response kmsg.Response](oldest, newest int16, handle func(*conn, Request) Response) *kind {
	key := kmsg.Key(Request(new(Body)).Key())
	find := findErrors(reflect.TypeFor[Response]())
	return raw(key, oldest, newest, maxDecodedRequest, func(c *conn, r request) error {
		if r.version > newest {
			return c.refuseAPIVersions(r)
		}
		if err := r.frame.Charge(c.ctx, decodingCost*len(r.body)); err != nil {
			return err
		}
		began, req := metrics.Now(), Request(new(Body))
		req.SetVersion(r.version)
		if req.ReadFrom(r.body) != nil {
			return errMalformed
		}
		resp, found := handle(c, req), new(metrics.Errors)
		if find != nil {
			find(reflect.ValueOf(resp), found)
		}
		r.counter.Answered(metrics.Now().Sub(began), *found)
		return c.reply(r, resp)
	})
}

func (k *kind) inPipeline() *kind {
	k.pipelined = true
	return k
}

func (k *kind) noting(note string) *kind {
	k.note = note
	return k
}

// table holds each kind at the index of its key, and nil for a key that is not served.
type table []*kind

func newTable(kinds ...*kind) table {
	t := make(table, kmsg.MaxKey+1)
	for _, k := range kinds {
		t[k.key] = k
	}
	return t
}

// admit judges a request by its first bytes, before any memory is set aside for it.
func (t table) admit(head []byte, size, maxSize int) (*kind, error) {
	key, version := binary.BigEndian.Uint16(head), int16(binary.BigEndian.Uint16(head[2:]))
	if int(key) >= len(t) {
		return nil, fmt.Errorf("a request begins %q, which is not the Kafka protocol in plain text", head)
	}
	switch k := t[key]; {
	case size > maxSize:
		return nil, fmt.Errorf("a request has %d bytes, and socket.request.max.bytes is %d", size, maxSize)
	case k == nil:
		return nil, fmt.Errorf("request %d (%s) is not supported", key, kmsg.NameForKey(int16(key)))
	case version < k.oldest || version > k.newest && k.key != kmsg.ApiVersions:
		return nil, fmt.Errorf("%s v%d is not supported, only v%d to v%d", k.key.Name(), version, k.oldest, k.newest)
	case size > k.maxSize:
		return nil, fmt.Errorf("a %s request has %d bytes, and the limit is %d", k.key.Name(), size, k.maxSize)
	default:
		return k, nil
	}
}

// header is what a reply needs to know of its request.
type header struct {
	version     int16
	flexible    bool
	correlation int32
}

// request is a frame whose header has been read.
type request struct {
	header
	clientID, body []byte
	frame          *frame.Frame
	counter        *metrics.RequestCounter
}

func (k *kind) open(f *frame.Frame) (request, error) {
	d := newDecoder(f.Data, false)
	d.Int16() // key
	r := request{header: header{version: d.Int16(), correlation: d.Int32()}, frame: f, counter: k.counter}
	if r.version > k.newest {
		return r, nil // the rest of a header from the future may have any form
	}
	r.clientID = d.nullableString() // never compact
	r.flexible = r.version >= k.flexibleFrom
	d.flexible = r.flexible
	d.skipTags()
	r.body = d.Src
	return r, d.err()
}

// reply sends resp. It releases the request first, so that a client that is slow to read holds no budget.
func (c *conn) reply(r request, resp kmsg.Response) error {
	// A client reads the answer to ApiVersions before it knows which headers the broker can write.
	r.flexible = r.flexible && kmsg.Key(resp.Key()) != kmsg.ApiVersions
	resp.SetVersion(r.version)
	e := beginReply(nil, r.header)
	e.data = resp.AppendTo(e.data)
	r.frame.Release()
	return c.out.Write(&net.Buffers{e.finish(0)}, c.replies)
}

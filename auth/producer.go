package auth

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// A producer id is no secret, and as in Kafka any writer of a topic can write under any. A reserved one carries a mark of
// its principal, so that every leader can keep others off it without remembering whose it is:
//
//	0 | 1 | mark: 15 bits | the id that the controller gave out: 47 bits
const (
	issuedBits                    = 47
	issuedMask  record.ProducerID = 1<<issuedBits - 1
	reservedBit record.ProducerID = 1 << 62
)

// Reserve returns the form of a producer id that only p may write under. Anonymous callers cannot be told apart, and
// reserve nothing.
func (p Principal) Reserve(producer record.ProducerID) record.ProducerID {
	if p == Anonymous {
		return producer
	}
	digest := sha256.Sum256([]byte(p))
	return reservedBit | record.ProducerID(binary.BigEndian.Uint16(digest[:])>>1)<<issuedBits | producer&issuedMask
}

// CheckProducer refuses a producer id that another principal has reserved.
func (c *Caller) CheckProducer(producer record.ProducerID) error {
	if producer < reservedBit || c != nil && c.Principal.Reserve(producer&issuedMask) == producer {
		return nil
	}
	return errcode.New(errcode.ClusterAuthorizationFailed, "the producer id %d belongs to another user's publisher; get one of your own", producer)
}

package group

import (
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/errcode"
)

// The limits of groups.
const (
	// MaxGroups is the most groups in one shard, and also the most member ids that wait there to be used.
	MaxGroups = 50_000
	// MaxMembers is the most members of one group.
	MaxMembers = 4096
	// MaxName bounds the bytes of a group's name, of a member's ids, and of any other name that a member gives.
	MaxName = 1024
	// MaxPattern bounds the bytes of a subscription's pattern.
	MaxPattern = 4096
	// MaxProtocols is the most protocols that a classic member may offer.
	MaxProtocols = 32
	// MaxGroupBytes bounds the subscriptions of all of a group's members together, and also the assignments of a
	// classic group.
	MaxGroupBytes = 16 << 20
	// MaxOffsetMetadata bounds the bytes of an offset's metadata.
	MaxOffsetMetadata = 4096
	// MaxCommitBytes bounds one commit, in which each offset counts for its metadata, the group's name and
	// 64 bytes more.
	MaxCommitBytes = 32 << 20
	// MaxShardBytes bounds the members and offsets of all groups in one shard.
	MaxShardBytes = 256 << 20

	// MinSession and MaxSession bound a member's session timeout.
	MinSession = 100 * time.Millisecond
	MaxSession = 30 * time.Minute
)

// offsetOverhead is about what a stored offset takes beside its metadata and its group's name.
const offsetOverhead = 64

func checkGroupName(name string) error {
	if name == "" || len(name) > MaxName || !utf8.ValidString(name) {
		return errcode.New(errcode.InvalidGroupID, "a group's name is 1 to %d bytes of UTF-8, and %.100q is not", MaxName, name)
	}
	return nil
}

func checkNames(what string, names ...string) error {
	for _, name := range names {
		if len(name) > MaxName || !utf8.ValidString(name) {
			return errcode.New(errcode.InvalidRequest, "%s is up to %d bytes of UTF-8, and %.100q is not", what, MaxName, name)
		}
	}
	return nil
}

// checkRoom says whether a group may have that many members, with subscriptions of that many bytes in all.
func checkRoom(group string, members, bytes int) error {
	switch {
	case members > MaxMembers:
		return errcode.New(errcode.GroupMaxSizeReached, "group %q has %d members, which is the limit", group, MaxMembers)
	case bytes > MaxGroupBytes:
		return errcode.New(errcode.GroupMaxSizeReached, "the subscriptions of group %q would take %d bytes, and the limit is %d", group, bytes, MaxGroupBytes)
	}
	return nil
}

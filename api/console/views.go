package console

import "strconv"

// This file is the JSON under /console/api/. It is not API: the pages that read it are in the same binary.
//
// Every route takes GET alone, and its arguments in the query. A list is [] and never null. A time is in milliseconds
// since 1970. A failed request has a status of 400 or more and a [problem] for its body; a failed part of an answer has
// the problem in its "error".

// long is a number that JavaScript's own might round, and is written as a string.
type long int64

func (n long) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(n), 10), nil }

type problem struct {
	// Code is as in docs/errors.md, such as TOPIC_AUTHORIZATION_FAILED.
	Code    string `json:"code"`
	Message string `json:"message"`
}

// page says which part of a list an answer has. A route with one takes skip and limit.
type page struct {
	// Total counts all that matches the filters.
	Total int `json:"total"`
	Skip  int `json:"skip"`
	Limit int `json:"limit"`
}

// clusterView answers cluster. It may take a few seconds while there is no active controller.
type clusterView struct {
	ID         string `json:"id"`
	AnsweredBy int32  `json:"answeredBy"`
	// User is the caller's principal, and is empty if it is anonymous.
	User        string           `json:"user"`
	Brokers     []brokerView     `json:"brokers"`
	Controllers []controllerView `json:"controllers"`
	// Error says why no controller is active, or that the caller may not describe the cluster and so sees none.
	Error *problem `json:"error,omitzero"`
	// RecoveryHold is false for a caller that may not describe the cluster.
	RecoveryHold bool `json:"recoveryHold"`
}

type brokerView struct {
	ID int32 `json:"id"`
	// State is "active", "draining" or "fenced".
	State string `json:"state"`
	// Alive says that gossip reaches it: a fenced broker that is alive is cut off, not down. Only cluster has it, and only
	// for a caller that may describe the cluster.
	Alive   *bool  `json:"alive,omitzero"`
	Leaving bool   `json:"leaving"`
	Rack    string `json:"rack"`
	GRPC    string `json:"grpc"`
	Kafka   string `json:"kafka"`
	HTTP    string `json:"http"`
	// Leaders and Replicas count the partitions that the caller may see, whatever the filters.
	Leaders  int `json:"leaders"`
	Replicas int `json:"replicas"`
}

type controllerView struct {
	ID     int32  `json:"id"`
	Peer   string `json:"peer"`
	Active bool   `json:"active"`
	Voter  bool   `json:"voter"`
	Alive  bool   `json:"alive"`
}

// mapView answers map?match=&broker=&trouble=1&internal=1&skip=&limit=&after=
//
// The filters keep the topics with match in their names, the partitions with a replica on the broker, and those that
// are not "healthy". Internal topics are left out unless internal or trouble is set. The page is of partitions: 20,000
// unless told, and at most 50,000.
//
// With after, the tag of the last answer, the request waits until the answer would differ, for up to 20 s, and then
// has the status 204 if it still would not. Ask again at once.
type mapView struct {
	Tag     string       `json:"tag"`
	Brokers []brokerView `json:"brokers"`
	// Counts are of all that the caller may see, whatever the filters.
	Counts counts `json:"counts"`
	// Placements has each distinct placement once.
	Placements []placement `json:"placements"`
	// Topics is in order of name.
	Topics []mapTopic `json:"topics"`
	page
}

// counts sums up partitions. One may count under several heads.
type counts struct {
	Topics          int `json:"topics"`
	Partitions      int `json:"partitions"`
	Offline         int `json:"offline"`
	UnderMinISR     int `json:"underMinIsr"`
	UnderReplicated int `json:"underReplicated"`
	Moving          int `json:"moving"`
}

type health string

// The worst that can be said of a partition.
const (
	offline         health = "offline"
	underMinISR     health = "under-minimum"
	underReplicated health = "under-replicated"
	healthy         health = "healthy"
)

type placement struct {
	// Leader is -1 if there is none. Replicas begins with the preferred leader.
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
	MinISR   int     `json:"minIsr"`
	Health   health  `json:"health"`
	// MovingTo is left out unless the partition is being moved.
	MovingTo []int32 `json:"movingTo,omitzero"`
}

type mapTopic struct {
	Name string `json:"name"`
	// Lanes has the highest first. Partition p is in lane p % len(Lanes).
	Lanes []string `json:"lanes"`
	// Partitions has the numbers of those that are shown, and Placed the index of each one's placement.
	Partitions []int32 `json:"partitions"`
	Placed     []int   `json:"placed"`
}

// trafficView answers traffic?topic=&topic=... It needs the right to describe the cluster.
//
// A rate is the difference between two answers, broker by broker, over that of their times. Leave out a broker that has
// an error in either, whose started differs, or whose totals have shrunk, as they do when a topic is deleted.
type trafficView struct {
	Brokers []brokerTraffic `json:"brokers"`
}

type brokerTraffic struct {
	ID      int32 `json:"id"`
	Time    int64 `json:"time"`
	Started int64 `json:"started"`
	// Totals are of all the topics that the caller may see, but for internal ones.
	Totals totals `json:"totals"`
	// Topics has those that the query names, which may be 100.
	Topics map[string]totals `json:"topics"`
	Disk   diskView          `json:"disk"`
	// LaggingFollowers counts the followers that lag on the partitions that it leads.
	LaggingFollowers int      `json:"laggingFollowers"`
	Error            *problem `json:"error,omitzero"`
}

type totals struct {
	BytesIn    int64 `json:"bytesIn"`
	BytesOut   int64 `json:"bytesOut"`
	RecordsIn  int64 `json:"recordsIn"`
	RecordsOut int64 `json:"recordsOut"`
	// LogBytes is what the replicas take on this broker's disk now.
	LogBytes int64 `json:"logBytes"`
}

type diskView struct {
	// Total is 0 if it could not be told.
	Total int64 `json:"total"`
	Free  int64 `json:"free"`
	Logs  int64 `json:"logs"`
	// Trouble is empty if the disk is fit.
	Trouble string `json:"trouble"`
}

// topicsView answers topics?match=&internal=1&skip=&limit= in order of name: 100 unless told, and at most 1,000.
type topicsView struct {
	Topics []topicSummary `json:"topics"`
	page
}

type topicSummary struct {
	Name     string   `json:"name"`
	Internal bool     `json:"internal"`
	Replicas int      `json:"replicas"`
	Lanes    []string `json:"lanes"`
	Counts   counts   `json:"counts"`
}

// topicView answers topic?name=&skip=&limit= with a page of partitions: 100 unless told, and at most 1,000.
type topicView struct {
	topicSummary
	ID string `json:"id"`
	// Settings is empty if the caller may not describe them.
	Settings []settingView `json:"settings"`
	// Readable says that the caller may read its records.
	Readable   bool            `json:"readable"`
	Partitions []partitionView `json:"partitions"`
	page
}

type settingView struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Source is "default", "broker", "cluster" or "topic".
	Source string `json:"source"`
	Doc    string `json:"doc"`
}

type partitionView struct {
	Partition int32  `json:"partition"`
	Lane      string `json:"lane"`
	placement
	LeaderEpoch int32 `json:"leaderEpoch"`
	// Start and End are "-1" if there is an error.
	Start long     `json:"start"`
	End   long     `json:"end"`
	Error *problem `json:"error,omitzero"`
}

// groupsView answers groups?match=&topic=&skip=&limit= in order of name: 100 unless told, and at most 1,000.
type groupsView struct {
	Groups []groupSummary `json:"groups"`
	// Error says why some groups may be missing.
	Error *problem `json:"error,omitzero"`
	page
}

type groupSummary struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	State   string `json:"state"`
	Members int    `json:"members"`
	// Lag and LagMs are the sum and the greatest over all its lanes.
	Lag   int64 `json:"lag"`
	LagMs int64 `json:"lagMs"`
	// Lanes has one entry for each topic, or each lane of it: the first 100 in a list of groups, and 1,000 otherwise.
	Lanes []laneLag `json:"lanes"`
}

type laneLag struct {
	Topic string `json:"topic"`
	// Lane is empty in a topic without lanes.
	Lane string `json:"lane"`
	// Lag counts the records left to read, and LagMs is the age of the oldest.
	Lag   int64 `json:"lag"`
	LagMs int64 `json:"lagMs"`
	// Partial says that some partitions could not be measured, so that the lag may be greater.
	Partial bool `json:"partial"`
}

// groupView answers group?name=&skip=&limit= with a page of partitions: 100 unless told, and at most 1,000.
type groupView struct {
	groupSummary
	Assignor string `json:"assignor"`
	// MemberList has the first 1,000.
	MemberList []memberView     `json:"memberList"`
	Partitions []groupPartition `json:"partitions"`
	page
}

type memberView struct {
	ID         string `json:"id"`
	InstanceID string `json:"instanceId"`
	ClientID   string `json:"clientId"`
	Host       string `json:"host"`
	// Partitions counts those that it owns.
	Partitions int `json:"partitions"`
}

type groupPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Lane      string `json:"lane"`
	Member    string `json:"member"`
	// Each number is -1 if there is none, or it is not known.
	Committed   long     `json:"committed"`
	CommittedAt int64    `json:"committedAt"`
	End         long     `json:"end"`
	Lag         int64    `json:"lag"`
	LagMs       int64    `json:"lagMs"`
	Error       *problem `json:"error,omitzero"`
}

// eventsView answers events?topic=&kind=&skip=&limit= from the newest 2,000, newest first: 100 unless told, and at most
// 1,000. It needs the right to describe the cluster.
type eventsView struct {
	Events []eventView `json:"events"`
	page
}

type eventView struct {
	Time int64 `json:"time"`
	// Kind is "election" or "isr".
	Kind      string `json:"kind"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// A leader is -1 if there is none.
	OldLeader int32   `json:"oldLeader"`
	Leader    int32   `json:"leader"`
	OldISR    []int32 `json:"oldIsr"`
	ISR       []int32 `json:"isr"`
	Reason    string  `json:"reason"`
}

// The route doctor answers with a doctor.Report. It needs the right to describe the cluster, and may take seconds.

// recordsView answers two routes. Both take topic, partition, limit (50 unless told, and at most 200) and
// isolation=read_uncommitted, and at most one of offset (with a partition), time, from=earliest and cursor. To use a
// cursor, repeat the request with it in place of the other three.
//
// records? browses, by default the newest records. Without a partition it shares the limit among the first 200 that have
// records. They come in order of time, or of offset if there is one partition. With limit=1 a value is cut at 1 MiB, and
// otherwise at 4 KiB.
//
// search?key=&encoding=hex finds the records with exactly that key, oldest first in each partition. It begins with the
// partitions that the key hashes to, and pauses after those if it has found any. It also pauses after 5 s, 1,000,000
// records or 256 MiB.
type recordsView struct {
	Records []recordView `json:"records"`
	// Looked says what was read, partition by partition. Those without records are left out.
	Looked []stretch `json:"looked"`
	// Scanned counts the records that were read, and Remaining the partitions with records that were not got to.
	Scanned   int `json:"scanned"`
	Remaining int `json:"remaining"`
	// Older and Newer are cursors, and are empty if there is nothing more that way. A search goes on with Newer.
	Older string `json:"older"`
	Newer string `json:"newer"`
}

// stretch is the offsets from From up to To, of a partition that has those from Start up to End.
type stretch struct {
	Partition int32    `json:"partition"`
	From      long     `json:"from"`
	To        long     `json:"to"`
	Start     long     `json:"start"`
	End       long     `json:"end"`
	Error     *problem `json:"error,omitzero"`
}

type recordView struct {
	Partition int32  `json:"partition"`
	Lane      string `json:"lane"`
	Offset    long   `json:"offset"`
	// Time is the producer's to choose, so it may be beyond any date. It is "-1" if there is none.
	Time long `json:"time"`
	// Key and Value are null if the record has none.
	Key   *bytesView `json:"key"`
	Value *bytesView `json:"value"`
	// Headers has the first 32 of HeaderCount, or 1,000 with limit=1.
	Headers     []headerView `json:"headers"`
	HeaderCount int          `json:"headerCount"`
}

type headerView struct {
	Name  *bytesView `json:"name"`
	Value *bytesView `json:"value"`
}

type bytesView struct {
	// Encoding is "text" for UTF-8 with no control characters but tabs and line ends, and otherwise "hex".
	Encoding string `json:"encoding"`
	Data     string `json:"data"`
	// Size is that of the whole, of which Data has only the beginning if Cut is set.
	Size int  `json:"size"`
	Cut  bool `json:"cut"`
}

package storage

import (
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// A log lives in logs/<topic id>/<topic name>-<partition>. The id is in hexadecimal, so topics stay apart even
// where the file system ignores case, and it has a folder of its own, so the longest topic name still fits.
const (
	logsFolder    = "logs"
	cleanFile     = "clean-shutdown"
	probeFile     = "probe"
	removedSuffix = ".removed"

	checkpointFile = "checkpoint"
	damageFile     = "damage"
	gapsFile       = "gaps"

	maxFolderName = 255
	offsetDigits  = 20
)

// suffix is the kind of a file that is named by an offset.
type suffix string

const (
	segmentSuffix  suffix = ".log"
	indexSuffix    suffix = ".index"
	abortsSuffix   suffix = ".aborts"
	snapshotSuffix suffix = ".snapshot"
	startSuffix    suffix = ".start"
)

// Bytes that were taken out of a log are kept as <segment's name>.<number><one of these>.
const (
	cutSuffix     = ".cut"
	damagedSuffix = ".damaged"
)

func (s suffix) name(offset record.Offset) string {
	return fmt.Sprintf("%0*d%s", offsetDigits, offset, s)
}

// segmentName is <base>.log, or <base>.<rewrites>.log for a segment that compaction has written.
func segmentName(base record.Offset, rewrites int) string {
	if rewrites == 0 {
		return segmentSuffix.name(base)
	}
	return (suffix("."+strconv.Itoa(rewrites)) + segmentSuffix).name(base)
}

func parseSegmentName(name string) (base record.Offset, rewrites int, ok bool) {
	base, rest := splitName(name)
	if number, found := strings.CutSuffix(string(rest), string(segmentSuffix)); found && number != "" {
		rewrites, _ = strconv.Atoi(number[1:]) // checked below
	}
	return base, rewrites, rewrites >= 0 && name == segmentName(base, rewrites)
}

// parseName splits a name that begins with an offset. For any other name the suffix is empty.
func parseName(name string) (record.Offset, suffix) {
	if base, _, ok := parseSegmentName(name); ok {
		return base, segmentSuffix
	}
	return splitName(name)
}

func splitName(name string) (record.Offset, suffix) {
	if len(name) <= offsetDigits {
		return 0, ""
	}
	offset, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	if err != nil {
		return 0, ""
	}
	return record.Offset(offset), suffix(name[offsetDigits:])
}

// isAside reports whether name is that of bytes which were taken out of a log and kept with the given ending.
func isAside(name, ending string) bool {
	_, rest := parseName(name)
	return strings.Contains(string(rest), string(segmentSuffix)+".") && strings.HasSuffix(name, ending)
}

func topicFolder(root string, topic id.Topic) string {
	return filepath.Join(root, hex.EncodeToString(topic[:]))
}

func parseTopicFolder(name string) (id.Topic, bool) {
	raw, err := hex.DecodeString(name)
	if err != nil || len(raw) != len(id.Topic{}) || name != strings.ToLower(name) {
		return id.Topic{}, false
	}
	return id.Topic(raw), true
}

// partitionFolder shortens only a name that is near the limit and has a partition number of six digits or more.
func partitionFolder(topicName string, partition id.Partition) string {
	number := "-" + strconv.Itoa(int(partition))
	topicName = strings.ReplaceAll(topicName, string(filepath.Separator), "_")
	return topicName[:min(len(topicName), maxFolderName-len(number))] + number
}

func parsePartitionFolder(name string) (topicName string, partition id.Partition, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	number, err := strconv.ParseUint(name[dash+1:], 10, 31)
	if dash < 0 || err != nil {
		return "", 0, false
	}
	topicName, partition = name[:dash], id.Partition(number)
	return topicName, partition, partitionFolder(topicName, partition) == name
}

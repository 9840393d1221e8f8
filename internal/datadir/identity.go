package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/sluicemq/sluice/internal/id"
)

const (
	identityFile = "identity.json"
	// formatVersion is the version of the folder's whole layout.
	formatVersion = 1
	// recoveredVersion adds the recovery, which a release that knows nothing of it must not overlook.
	recoveredVersion = 2
)

// identity is the content of the identity file.
type identity struct {
	Version int        `json:"version"`
	Cluster id.Cluster `json:"cluster,omitzero"`
	Role    id.Role    `json:"role"`
	Node    id.Node    `json:"node"`
	Disk    id.Disk    `json:"disk"`
	// Recovery is set from recoveredVersion on.
	Recovery id.Recovery `json:"recovery,omitzero"`
	// Checksum is the CRC-32C of the other fields, as sum spells them.
	Checksum uint32 `json:"checksum"`
}

func (i identity) sum() uint32 {
	fields := fmt.Appendf(nil, "%d %s %s %d %s", i.Version, i.Cluster, i.Role, i.Node, i.Disk)
	if i.Recovery != 0 {
		fields = fmt.Appendf(fields, " %d", i.Recovery)
	}
	return crc32.Checksum(fields, crc32.MakeTable(crc32.Castagnoli))
}

func (i identity) marshal() ([]byte, error) {
	i.Checksum = i.sum()
	data, err := json.MarshalIndent(i, "", "  ")
	return append(data, '\n'), err
}

func parseIdentity(data []byte) (identity, error) {
	// The version is read alone, because a newer format may give the other fields other shapes.
	var header struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(data, &header) == nil && header.Version > recoveredVersion {
		return identity{}, fmt.Errorf("it has format version %d, and this release reads up to %d; run a newer release",
			header.Version, recoveredVersion)
	}
	var found identity
	err := json.Unmarshal(data, &found)
	if err == nil && found.Checksum != found.sum() {
		err = errors.New("wrong checksum")
	}
	if err != nil {
		return identity{}, fmt.Errorf("its %s is damaged (%w); restore that file, "+
			"or start the node on an empty folder so that it is rebuilt from its peers", identityFile, err)
	}
	return found, nil
}

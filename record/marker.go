package record

// Marker ends a producer's transaction in one partition. It is the one record of a [Batch.Control] batch:
//
//	key:   version (int16) | type (int16: 0 aborts, 1 commits)
//	value: version (int16) | coordinator epoch (int32)
type Marker struct {
	Producer ProducerID
	Epoch    ProducerEpoch
	Commit   bool
	// CoordinatorEpoch is the leader epoch of the partition that logged the decision.
	CoordinatorEpoch LeaderEpoch
}

const (
	markerVersion = 0
	abortType     = 0
	commitType    = 1

	markerKeySize, markerValueSize = 4, 6
	markerFieldAt                  = 2 // in both, after the version
)

// Batch returns the marker as a control batch, at offset 0.
func (m Marker) Batch(ts Timestamp) Batch {
	kind := uint16(abortType)
	if m.Commit {
		kind = commitType
	}
	b := Build(Record{
		Timestamp: ts,
		Key:       be.AppendUint16(be.AppendUint16(nil, markerVersion), kind),
		Value:     be.AppendUint32(be.AppendUint16(nil, markerVersion), uint32(m.CoordinatorEpoch)),
	})
	b.putProducer(m.Producer, m.Epoch, NoSequence)
	b.setAttributes(transactionBit|controlBit, transactionBit|controlBit)
	b.seal()
	return b
}

// Marker returns the marker that the batch holds, if it holds one.
func (b Batch) Marker() (Marker, bool) {
	if !b.Control() || b.Count() != 1 {
		return Marker{}, false
	}
	data, err := b.plainRecords()
	var raw layout
	if err != nil || raw.locate(data, 0) == broken || raw.key.length < markerKeySize || raw.value.length < markerValueSize {
		return Marker{}, false
	}
	kind := be.Uint16(raw.key.in(data)[markerFieldAt:])
	return Marker{
		Producer: b.ProducerID(), Epoch: b.ProducerEpoch(), Commit: kind == commitType,
		CoordinatorEpoch: LeaderEpoch(be.Uint32(raw.value.in(data)[markerFieldAt:])),
	}, kind == commitType || kind == abortType
}

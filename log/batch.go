package log

// Batch is records that become durable with one sync.
type Batch struct {
	start  Offset
	frames []byte
}

// Reset empties the batch, and has it start at the offset that Log.Next returned.
func (b *Batch) Reset(start Offset) {
	b.start = start
	b.frames = b.frames[:0]
}

// Add copies a record of at most 1 MiB, and returns the offset that it will have.
func (b *Batch) Add(record []byte) Offset {
	if len(record) > maxRecordSize {
		panic("log: record larger than 1 MiB")
	}
	at := b.End()
	b.addFrame(recordFrame, record)
	return at
}

// End is the offset after the batch's last record.
func (b *Batch) End() Offset { return b.start + Offset(len(b.frames)) }

// Size is how many bytes the batch adds to a segment.
func (b *Batch) Size() int64 { return int64(len(b.frames)) }

// Empty reports whether the batch has no record.
func (b *Batch) Empty() bool { return len(b.frames) == 0 }

func (b *Batch) addFrame(kind frameKind, record []byte) {
	distance := uint32(len(b.frames))
	b.frames = appendFrame(b.frames, kind, distance, record)
}

// sign fills in the checksums. Add cannot, because they depend on the salt of a segment that may
// not exist yet.
func (b *Batch) sign(salt uint64) {
	for done := 0; done < len(b.frames); {
		rest := frame(b.frames[done:])
		f := rest[:rest.size()]
		f.sign(salt, b.start+Offset(done))
		done += len(f)
	}
}

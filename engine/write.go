package engine

import (
	"errors"
	"fmt"
	"time"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

const (
	maxRecipients  = 255
	maxAcks        = 1024
	maxRetiredAcks = 10_000_000 // They must fit one batch of the index.
)

// Publication is a Tell on its way to its recipients. The sender is the record's.
type Publication struct {
	Record qmail.Record
	To     []qmail.Mailbox // 1 to 255.
	// Preview decides the outcomes and writes nothing.
	Preview bool
	// FileTime marks an import, and is when its file was modified. An import may be a record from
	// before manifests. It leaves a held Tell alone unless it has other bytes and is newer.
	FileTime time.Time
}

// Outcome is what a publication did for one recipient.
type Outcome uint8

// The outcomes. Delivered, Edited and Repeated put the Tell at the end of the mailbox's order and
// restart its retention, except that a Repeated import changes nothing.
const (
	Delivered   Outcome = iota + 1 // A new GUID, at version 1.
	Edited                         // Other bytes under a held GUID: the next version, which no device has acked.
	Repeated                       // The bytes that were held: the same version, with its acks.
	OtherSender                    // Skipped: the GUID is held from another sender.
	AtQuota                        // Not delivered: the mailbox is full, and nothing is evicted.
	Superseded                     // An import skipped: the held Tell is newer than its file.
	Blocked                        // Skipped: the operator has blocked the sender.
	OverShare                      // Not delivered: the mailbox is half full, and holds a hundredth of its quota from this sender.
)

var outcomeNames = [...]string{"unknown", "delivered", "edited", "repeated", "other_sender", "at_quota", "superseded", "blocked", "over_share"}

func (o Outcome) String() string {
	if int(o) >= len(outcomeNames) {
		o = 0
	}
	return outcomeNames[o]
}

// Held reports whether the recipient now holds the published bytes.
func (o Outcome) Held() bool { return o == Delivered || o == Edited || o == Repeated }

// Acknowledgement says that one device has stored 1 to 1,024 Tells. It deletes nothing, extends
// nothing and touches no other device.
type Acknowledgement struct {
	Mailbox qmail.Mailbox
	Device  qmail.Device
	Acks    []qmail.Ack
}

// Write is a publication, if it has a record, or else an acknowledgement, for Submit. It and the
// memory it points to belong to the engine until Done is called; then it can be used again.
type Write struct {
	Publication     Publication
	Acknowledgement Acknowledgement

	// Done is called once, by whichever goroutine led the commit. It must not block or call Close.
	Done func(*Write)

	Outcomes   []Outcome // One for each recipient. One who is named twice gets one delivery.
	AckResults []qmail.AckResult
	Err        error
	// Took is how long deciding it held up the other writes. It is zero if another node decided it.
	Took time.Duration

	found foundTells

	// Only a member of a cluster uses these.
	deadline time.Time
	ticket   replicated.Ticket
	barrier  bool // It asks for nothing but a commit.
}

func (w *Write) isPublication() bool { return w.Publication.Record != nil }

func (w *Write) check() error {
	p := &w.Publication
	switch {
	case w.Done == nil:
		return errors.New("a write needs a Done function")
	case w.barrier:
		return nil
	case !w.isPublication():
		if n := len(w.Acknowledgement.Acks); n < 1 || n > maxAcks {
			return fmt.Errorf("a write needs a record, or 1 to %d acks; it has %d", maxAcks, n)
		}
		return nil
	case len(p.To) < 1 || len(p.To) > maxRecipients:
		return fmt.Errorf("a publication needs 1 to %d recipients; it has %d", maxRecipients, len(p.To))
	}
	if _, err := qmail.ParseRecord(p.Record); err != nil {
		return err
	}
	if !p.Record.HasManifest() && p.FileTime.IsZero() {
		return fmt.Errorf("%w: it has no manifest", qmail.ErrRecord)
	}
	return nil
}

// Publish delivers a Tell, and returns an outcome for each recipient once it is on disk.
func (e *Engine) Publish(p Publication) ([]Outcome, error) {
	w := Write{Publication: p}
	if err := e.commitAndWait(&w); err != nil {
		return nil, err
	}
	return w.Outcomes, nil
}

// Ack records a device's acks, and returns a result for each once they are on disk.
func (e *Engine) Ack(a Acknowledgement) ([]qmail.AckResult, error) {
	w := Write{Acknowledgement: a}
	if err := e.commitAndWait(&w); err != nil {
		return nil, err
	}
	return w.AckResults, nil
}

func (e *Engine) commitAndWait(w *Write) error {
	done := make(chan struct{})
	w.Done = func(*Write) { close(done) }
	if err := e.Submit(w); err != nil {
		return err
	}
	e.Commit()
	<-done
	return w.Err
}

// Submit queues a write; a call of Commit must follow. It waits for no commit, but like a read it may
// wait for the index's files. If it returns an error, such as ErrBusy, Done is not called.
func (e *Engine) Submit(w *Write) error {
	if err := w.check(); err != nil {
		return err
	}
	if e.member != nil {
		w.deadline = time.Now().Add(replicated.WriteTimeout)
	}
	w.Took = 0
	e.projection.prepare(w)
	return e.decider.queue.add(w)
}

// Commit sees to it that the submitted writes are committed. If a commit is running it returns
// false at once. Otherwise the caller leads one, which saves two switches of goroutine: it waits
// for the disk, wakes the watchers and calls each Done. A member of a cluster may have to wait for
// seconds, so it always leaves that to a goroutine.
func (e *Engine) Commit() (led bool) {
	if e.member != nil {
		e.decider.queue.leadApart()
		return false
	}
	return e.decider.queue.lead()
}

// Retire forgets a device's acks in one mailbox, so that its id can go to another device. It
// returns how many there were.
func (e *Engine) Retire(m qmail.Mailbox, d qmail.Device) (int, error) {
	if err := e.calls.enter(); err != nil {
		return 0, err
	}
	defer e.calls.leave()
	return e.decider.retire(m, d)
}

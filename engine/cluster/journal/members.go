package journal

// Members
//
// The journal lists the cluster's members by name, so that one that is down is missed. The list is
// the body of an entry, and every later entry points to it. The active node adds each node that it
// hears, and only the operator removes one. It writes the list again when its entry is due to be
// purged, or cannot be read.
//
// Being a member gives no right, and no write waits for one: the quorum is the stream's.
//
// A journal in the first format has no list, and a node that knows only that format stops at any
// other entry. Each newer node therefore remembers the older ones that it or another has heard, running or not.
// The active node writes the first list, and so raises the format, once it has heard a newer run of
// each, and has listened for long enough to have heard all that are running.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/log"
)

// raiseDelay is how long a node must have listened before it raises the journal's format.
const raiseDelay = 10 * time.Second

// memberList is the latest list that a node has read.
type memberList struct {
	names []string // In order. It is replaced, and never changed.
	seq   Seq      // Of its entry.
	end   log.Offset
}

func (l *memberList) noteEntry(e *Entry) {
	if e.MembersAt == e.Seq && e.Seq > l.seq {
		*l = memberList{names: e.Members, seq: e.Seq, end: e.End}
	}
}

func (n *Node) listedMembers() memberList {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.members
}

// knownMembers are those that are listed, and those that will be.
func (n *Node) knownMembers() []string {
	isMember := peer.isLive
	if !n.Upgraded() {
		isMember = func(p peer) bool { return !p.note.Removed }
	}
	names := slices.Concat(n.listedMembers().names, namesOf(n.peers.notes(isMember)), []string{n.config.Node})
	slices.Sort(names)
	return slices.Compact(names)
}

// OtherMembers returns the names of all members but this one, running or not, in order.
func (n *Node) OtherMembers(ctx context.Context) ([]string, error) {
	if err := n.loadMembers(ctx); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(n.knownMembers(), func(name string) bool { return name == n.config.Node }), nil
}

// awaitedMembers are those that keep the journal in the first format.
func (n *Node) awaitedMembers() []string {
	if n.Upgraded() {
		return nil
	}
	return namesOf(n.peers.notes(func(p peer) bool { return p.note.Format < CurrentFormat && p.note.Name != n.config.Node }))
}

func namesOf(notes []Note) []string {
	var names []string
	for _, note := range notes {
		names = append(names, note.Name)
	}
	return names
}

// keepMembers has every node know the list, and the active one keep it up to date.
func (n *Node) keepMembers(ctx context.Context) {
	started := time.Now()
	for sleep(ctx, NoteInterval) {
		err := n.loadMembers(ctx)
		isLost := errors.Is(err, errHole) || errors.Is(err, errGarbledEntry)
		if !n.Active() || (err != nil && !isLost) {
			continue
		}
		isDue := isLost || n.isListOutdated()
		if !n.Upgraded() {
			isDue = time.Since(started) >= raiseDelay && len(n.awaitedMembers()) == 0
		}
		if isDue {
			// After a failure the node has stepped down, and has logged why.
			_ = withGrace(ctx, func(ctx context.Context) error { return n.appendMembers(ctx, nil) })
		}
	}
}

// loadMembers reads the list that the tip points to, unless the node has it.
func (n *Node) loadMembers(ctx context.Context) error {
	at := n.current().tip.facts.MembersAt
	if n.listedMembers().seq >= at {
		return nil
	}
	e, err := fetch(ctx, n.stream, at)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.members.noteEntry(&e)
	return nil
}

func (n *Node) isListOutdated() bool {
	listed := n.listedMembers()
	keep := n.served.Report().Keep
	// A purge takes the entries before the first that has bytes at keep.
	willBePurged := keep > 0 && listed.end <= keep && keep < n.current().tip.end
	return willBePurged || !slices.Equal(listed.names, n.knownMembers())
}

// appendMembers lists the known members, but for some.
func (n *Node) appendMembers(ctx context.Context, without []string) error {
	wasUpgraded := n.Upgraded()
	compose := func(after tip) (Entry, error) {
		e := after.next(Written, n.id, log.Piece{})
		e.Format = CurrentFormat
		e.MembersAt = e.Seq
		e.Members = slices.DeleteFunc(n.knownMembers(), func(name string) bool { return slices.Contains(without, name) })
		return e, nil
	}
	if err := n.appendNext(ctx, compose, nil); err != nil {
		return err
	}
	if !wasUpgraded {
		n.logger.Info("all members are upgraded, so the journal takes its new format; older versions cannot join any more", "cluster", n.config.Cluster)
	}
	return nil
}

// removeMember is the active node's part of RemoveMember.
func (n *Node) removeMember(ctx context.Context, name string) error {
	if err := n.loadMembers(ctx); err != nil {
		return err
	}
	if name == n.config.Node || slices.Contains(namesOf(n.peers.live()), name) {
		return fmt.Errorf("%s is running: stop it first", name)
	}
	if n.Upgraded() {
		return n.appendMembers(ctx, []string{name})
	}
	last := Note{ID: n.id + 1, Name: name, Stopped: true, Removed: true, Format: CurrentFormat, Quota: n.served.Report().Quota}
	n.peers.add(last)
	n.sendNote(last)
	return nil
}

// RemoveMember has the active node take a member that is not running off the list. It is on the
// list again if it is ever started.
func RemoveMember(ctx context.Context, s Stream, name string) error {
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	last, err := streamTip(ctx, s)
	if err != nil {
		return err
	}
	req := request{subject: aboutMember, seen: last.seq, timeout: WriteTimeout, body: []byte(name)}
	answer, err := s.Ask(ctx, last.writer, req.encode())
	r, ok := parseReply(answer)
	switch {
	case err != nil || !ok:
		return errNoReply
	case r.taken:
		return errorIn(r.body)
	case last.facts.Format < CurrentFormat:
		return fmt.Errorf("%w: upgrade the active node first", ErrNotUpgraded)
	default:
		return ErrNotTaken
	}
}

// ReadFacts returns the facts of the journal's last entry, and the members that they point to.
func ReadFacts(ctx context.Context, s Stream) (Facts, []string, error) {
	last, err := streamTip(ctx, s)
	switch {
	case err != nil:
		return Facts{}, nil, err
	case !last.isFounded():
		return Facts{}, nil, ErrUnfinished
	case last.facts.MembersAt == 0:
		return last.facts, nil, nil
	}
	list, err := fetch(ctx, s, last.facts.MembersAt)
	return last.facts, list.Members, err
}

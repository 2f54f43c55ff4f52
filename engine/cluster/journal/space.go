package journal

// Space
//
// Freeing space takes appends: a claim, an expiry, and only then a purge. A stream that has reached
// its limit takes none, and a node that cannot store an entry never comes to the expiry after it.
// So writes stop in two steps, well before the end:
//
//	Low        Tells are refused.
//	Exhausted  Acks and the operator's changes to mail are refused too.
//
// What is left is for heartbeats, claims, changes of keys, members and the retention, and expiry.
// Those are never refused. Heartbeats go on until the oldest Tell expires, which may take weeks, so
// their bytes are set aside in advance. From then on each purge frees at least as many as are added.
//
// The cluster is as short as the stream, or as the disk of any node that is running. Every node
// judges that for itself, from its own measurements (meter.go) and the others' notes, so a node
// that becomes active refuses from its first write on. Tells are taken again only once a margin is
// free, so that neither the nodes' estimates nor a few bytes more or less turn them on and off.

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/time/rate"
)

// Shortage is how short of space something is.
type Shortage uint8

// The degrees of shortage.
const (
	Ample Shortage = iota
	Low
	Exhausted
)

const (
	// Unlimited stands for a number of bytes to which no limit is known.
	Unlimited = math.MaxInt64

	// The stream's reserve has three parts, each at most this share of its limit.
	ackShare       = 16
	upkeepShare    = 32
	heartbeatShare = 8
	// maxReservePart bounds the first two.
	maxReservePart = 4 << 30

	marginShare = 128
	maxMargin   = 16 << 20

	// diskBytesPerByte is about what a machine stores for each byte of the stream: its replica, and the
	// log and the index, in which the bytes are not compressed.
	diskBytesPerByte = 3

	// idleBytesPerSecond is at least what heartbeats and the reaper add to the stream.
	idleBytesPerSecond = 256
	// expiryLag is about how long after a Tell's time is up its entry is purged.
	expiryLag = 2 * time.Minute

	// reviewInterval is how often a node looks at its own disk's state and at the others' notes.
	reviewInterval = 100 * time.Millisecond
)

// HeartbeatReserve is how much of a store of the given size is set aside for heartbeats, if the
// oldest Tell expires after the given time.
func HeartbeatReserve(size int64, untilExpiry time.Duration) int64 {
	return min(idleBytesUntilPurge(untilExpiry), size/heartbeatShare)
}

// Margin is how much of a store of the given size must be freed before it takes Tells again.
func Margin(size int64) int64 { return min(size/marginShare, maxMargin) }

func idleBytesUntilPurge(untilExpiry time.Duration) int64 {
	return idleBytesPerSecond * int64(untilExpiry.Seconds()+expiryLag.Seconds())
}

// Disk is what a node says of the disk that holds its log.
type Disk struct {
	Shortage Shortage `json:"shortage"`
	Room     int64    `json:"room"`   // Bytes until it is Low, or Unlimited.
	Needed   int64    `json:"needed"` // The free bytes below which it is Low.
	// AboveMinimum is the bytes until the node refuses Tells by its own setting, or Unlimited. That
	// stops none while another node can be the active one.
	AboveMinimum int64 `json:"above_minimum"`
}

// Usage is the size of the stream.
type Usage struct {
	Bytes     int64  // Of one replica.
	Limit     int64  // The size at which it takes no more entries, or Unlimited.
	LimitedBy string // The setting behind Limit, for the operator.
}

// Space is what stops writes first: the stream, or a node's disk.
type Space struct {
	Bytes    int64 // Of one replica of the stream.
	Room     int64 // What that may grow by until Tells are refused, or Unlimited.
	Shortage Shortage
	Cause    error // Of the shortage, with its remedy.
}

// Limit is the size of the stream at which Tells are refused, or nil if none is known.
func (s Space) Limit() *int64 {
	if s.Room == Unlimited {
		return nil
	}
	return new(s.Bytes + s.Room)
}

// Refused names the writes that a shortage stops.
func (s Space) Refused() string {
	if s.Shortage == Exhausted {
		return "Tells and acks"
	}
	return "Tells"
}

// and adds a second bound. Of two equal shortages the first is named.
func (s Space) and(other Space) Space {
	s.Room = min(s.Room, other.Room)
	if other.Shortage > s.Shortage {
		s.Shortage = other.Shortage
		s.Cause = other.Cause
	}
	return s
}

// SpaceOf judges a cluster by its stream and the notes of its running nodes.
func SpaceOf(usage Usage, notes []Note) Space { return reviewOf(notes).space(usage) }

// review is what the notes of the running nodes add up to.
type review struct {
	disks       Space
	untilExpiry time.Duration
	// Whether any node says that the stream is low, and whether the active one does, whose word holds.
	streamIsLow, isLowForActive bool
}

func reviewOf(notes []Note) review {
	r := review{disks: Space{Room: Unlimited}}
	var aboveMinimum int64
	for _, note := range notes {
		r.untilExpiry = max(r.untilExpiry, note.UntilExpiry)
		r.streamIsLow = r.streamIsLow || note.StreamIsLow
		r.isLowForActive = r.isLowForActive || (note.StreamIsLow && note.Active)
		r.disks = r.disks.and(note.space())
		aboveMinimum = max(aboveMinimum, note.disk().AboveMinimum)
	}
	if len(notes) > 0 {
		r.disks.Room = min(r.disks.Room, aboveMinimum)
	}
	if r.disks.Room != Unlimited {
		r.disks.Room /= diskBytesPerByte
	}
	return r
}

func (r review) space(usage Usage) Space { return r.spaceOfStream(usage).and(r.disks) }

func (r review) spaceOfStream(u Usage) Space {
	s := Space{Bytes: u.Bytes, Room: Unlimited}
	if u.Limit == Unlimited {
		return s
	}
	free := u.Limit - u.Bytes
	forUpkeep := min(u.Limit/upkeepShare, maxReservePart) + HeartbeatReserve(u.Limit, r.untilExpiry)
	forAcks := min(u.Limit/ackShare, maxReservePart)
	s.Room = free - forUpkeep - forAcks
	staysLow := r.isLowForActive || (r.streamIsLow && s.Room < Margin(u.Limit))
	if s.Room > 0 && !staysLow {
		return s
	}
	s.Room = 0
	s.Shortage = Low
	if free <= forUpkeep {
		s.Shortage = Exhausted
	}
	s.Cause = fmt.Errorf("NATS is out of storage for the journal: raise %s, or shorten the retention", u.LimitedBy)
	return s
}

func (note Note) space() Space {
	disk := note.disk()
	// Such a node is as good as lost, and the cluster outlives the loss of a node.
	hasDroppedOut := disk.Shortage == Exhausted && !note.HasLease
	if hasDroppedOut {
		return Space{Room: Unlimited}
	}
	s := Space{Room: disk.Room, Shortage: disk.Shortage}
	if s.Shortage != Ample {
		s.Cause = fmt.Errorf("the disk of the node %s is short of space, and needs %s free: make room, shorten the retention, or stop that node",
			note.Name, humanize.IBytes(uint64(disk.Needed)))
	}
	return s
}

// disk is ample for a node whose version does not say.
func (note Note) disk() Disk {
	if note.Disk == nil {
		return Disk{Room: Unlimited, AboveMinimum: Unlimited}
	}
	return *note.Disk
}

// Space is the cluster's, once the stream has grown by pending bytes more. It takes no lock.
func (n *Node) Space(pending int64) Space { return n.review.Load().space(n.meter.estimate(pending)) }

func (n *Node) streamIsLow() bool {
	return n.review.Load().spaceOfStream(n.meter.estimate(0)).Shortage != Ample
}

// keepReviewing has the node judge the disks, and log each change of the cluster's shortage.
func (n *Node) keepReviewing(ctx context.Context) {
	var own, cluster Shortage
	warnings := rate.Sometimes{Interval: 24 * time.Hour}
	for {
		note := n.note()
		if note.disk().Shortage != own {
			own = note.disk().Shortage
			n.broadcast() // A fast writer adds many MiB before the next note is due.
		}
		note.Active = false // It must not take its own word for it, or it would stay low for good.
		n.review.Store(new(reviewOf(append(n.peers.live(), note))))

		space := n.Space(0)
		if space.Shortage != cluster {
			cluster = space.Shortage
			n.logShortage(space)
		}
		usage := n.meter.estimate(0)
		needed := heartbeatShare * idleBytesUntilPurge(note.Retention)
		if usage.Limit < needed {
			warnings.Do(func() {
				n.logger.Warn("the journal's limit is too small for the retention: once Tells are refused, heartbeats could take the rest before any expires",
					"raise", usage.LimitedBy, "limit_bytes", usage.Limit, "needed_bytes", needed)
			})
		}
		if !sleep(ctx, reviewInterval) {
			return
		}
	}
}

func (n *Node) logShortage(s Space) {
	if s.Shortage == Ample {
		n.logger.Info("the cluster has space for Tells again", "cluster", n.config.Cluster)
		return
	}
	n.logger.Error("the cluster refuses "+s.Refused()+" until there is space", "cluster", n.config.Cluster, "cause", s.Cause)
}

package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrMember is wrapped by the refusal to write to a member's store without its cluster, which
// would give its log a history of its own.
var ErrMember = errors.New("a member of the cluster")

// Membership is what a store remembers of its cluster. It is zero for a single beacon.
type Membership struct {
	Name    string `json:"name"`
	Journal string `json:"journal"`           // The journal's id.
	Damaged bool   `json:"damaged,omitempty"` // Its log is, so its index may lack Tells.
	// Restored says that it came from a backup and has not caught up since. It may hold Tells that
	// the cluster has removed, so its cursors expire if it goes on without that journal.
	Restored bool `json:"restored,omitempty"`
}

// ReadMembership returns that of the store in dir, even while it is open, or ErrNoStore.
func ReadMembership(dir string) (Membership, error) {
	stored, err := folder{vfs.Default, dir}.readIdentity()
	return stored.Cluster, err
}

// Membership is the store's own.
func (d *Dir) Membership() Membership {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stored.Cluster
}

// InCluster reports whether the store is a member, or is about to become one.
func (d *Dir) InCluster() bool { return d.config.Replicated || d.Membership().Journal != "" }

// MemberIsDamaged reports whether the store is a member whose log has ever shown damage.
func (d *Dir) MemberIsDamaged() bool { return d.damaged.Load() }

func (d *Dir) checkMembership() error {
	m := d.stored.Cluster
	d.damaged.Store(m.Damaged)
	allowed := d.config.Replicated || d.config.ReadOnly || d.config.AllowMember
	if m.Journal == "" || allowed {
		return nil
	}
	return fmt.Errorf("%s is %w %s, and is not changed or served alone: start it with --nats and --cluster %[3]s, "+
		"or make it a single beacon with beacon cluster leave", d.root, ErrMember, m.Name)
}

// ChangeMembership returns once the change, if there is any, is on disk.
func (d *Dir) ChangeMembership(change func(*Membership)) error {
	return d.changeIdentity(func(id *identity) { change(&id.Cluster) })
}

// Join makes the store a member of a journal whose log it is about to receive. It gives up its id,
// and the next CheckLog takes that log's.
func (d *Dir) Join(cluster, journal string) error {
	return d.changeIdentity(func(id *identity) {
		if id.Cluster.Journal == journal {
			return
		}
		id.ID = 0
		id.Cluster.Name = cluster
		id.Cluster.Journal = journal
	})
}

func (d *Dir) changeIdentity(change func(*identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.stored
	now.Format = Format
	now.RAIDA = cmp.Or(now.RAIDA, &d.owner.RAIDA)
	change(&now)
	if now == d.stored {
		return nil
	}
	return d.writeIdentityLocked(now)
}

// MembershipIn reads the text of an IdentityFile. It takes a garbled one for a single beacon's, and
// leaves it to Open to say what to do about that.
func MembershipIn(identityText []byte) (m Membership, isMember bool) {
	var fields struct{ Cluster Membership }
	_ = json.Unmarshal(identityText, &fields)
	return fields.Cluster, fields.Cluster != Membership{}
}

// WithMembership returns the text of an IdentityFile with another membership, and all else as it was.
func WithMembership(identityText []byte, m Membership) ([]byte, error) {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(identityText, &fields)
	if err != nil {
		return nil, err
	}
	fields["cluster"], err = json.Marshal(m)
	if err != nil {
		return nil, err
	}
	if m == (Membership{}) {
		delete(fields, "cluster")
	}
	text, err := json.Marshal(fields)
	return append(text, '\n'), err
}

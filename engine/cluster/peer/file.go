package peer

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

const (
	fileFormat = 1
	idLength   = 12
)

// File is a cluster file: all that a machine needs to be part of a cluster, or to look at one. Only
// the peers' addresses ever change. The certificate vouches for the rest, so that an edit shows.
type File struct {
	Format  int           `json:"beacon_cluster_file"`
	Name    string        `json:"name"`
	Journal string        `json:"journal"` // The journal's id.
	RAIDA   qmail.RAIDA   `json:"raida"`
	Store   event.StoreID `json:"store,string"` // The id of the founder's log, which every member shares.
	Peers   []Peer        `json:"peers"`

	Certificate []byte `json:"certificate"` // In DER.
	Key         []byte `json:"secret_key"`  // An Ed25519 seed.

	tls *tls.Config
}

// Peer is a node that has a replica of the journal, and a vote.
type Peer struct {
	Name    string `json:"name"` // JetStream knows it by this, wherever it moves.
	Address string `json:"address"`
	// MovedFrom is its address before the latest move, under which the journal may still list it.
	MovedFrom string `json:"moved_from,omitempty"`
	// MovedAt orders its moves. It is in Unix seconds, and later than the one before whatever the clock says.
	MovedAt int64 `json:"moved_at,omitempty"`
}

// NewFile returns the file of a new cluster, whose founder is the given store.
func NewFile(name string, founder event.Owner, addresses []string) (*File, error) {
	addresses, err := ParseAddresses(addresses)
	if err != nil {
		return nil, err
	}
	f := &File{
		Format:  fileFormat,
		Name:    name,
		Journal: strings.ToLower(rand.Text()[:idLength]),
		RAIDA:   founder.RAIDA,
		Store:   founder.ID,
	}
	for i, address := range addresses {
		f.Peers = append(f.Peers, Peer{Name: fmt.Sprintf("peer%d", i+1), Address: address})
	}
	f.Certificate, f.Key, err = newCredentials(f.fingerprint())
	if err != nil {
		return nil, err
	}
	return f, f.complete()
}

// complete checks the fields, and derives the rest from them.
func (f *File) complete() error {
	config, err := tlsConfig(f.Certificate, f.Key, f.fingerprint())
	if err != nil {
		return err
	}
	addresses, err := ParseAddresses(f.Addresses())
	if err != nil {
		return err
	}
	for i := range f.Peers {
		f.Peers[i].Address = addresses[i]
	}
	f.tls = config
	return nil
}

// fingerprint sums up what must be the same in every copy of the file.
func (f *File) fingerprint() string {
	var names []string
	for _, p := range f.Peers {
		names = append(names, p.Name)
	}
	slices.Sort(names)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d %q", f.Name, f.Journal, uint8(f.RAIDA), uint64(f.Store), names))
	return hex.EncodeToString(sum[:])
}

// Addresses lists the peers'.
func (f *File) Addresses() []string {
	var addresses []string
	for _, p := range f.Peers {
		addresses = append(addresses, p.Address)
	}
	return addresses
}

// At returns the peer that has an address, however that is spelled.
func (f *File) At(address string) (Peer, bool) {
	address, _ = ParseAddress(address) // A bad one is empty, which no peer has.
	return f.find(func(p Peer) bool { return p.Address == address })
}

// Named returns the peer that has a name.
func (f *File) Named(name string) (Peer, bool) {
	return f.find(func(p Peer) bool { return p.Name == name })
}

func (f *File) find(matches func(Peer) bool) (Peer, bool) {
	i := slices.IndexFunc(f.Peers, matches)
	if i < 0 {
		return Peer{}, false
	}
	return f.Peers[i], true
}

// Move gives the peer at one address another, and returns it as it is then.
func (f *File) Move(from, to string) (Peer, error) {
	to, err := ParseAddress(to)
	if err != nil {
		return Peer{}, err
	}
	moved, found := f.At(from)
	if !found {
		return Peer{}, fmt.Errorf("no peer is at %s; the peers are at %s", from, strings.Join(f.Addresses(), ", "))
	}
	if _, taken := f.At(to); taken {
		return Peer{}, fmt.Errorf("a peer is at %s already", to)
	}
	i := slices.Index(f.Peers, moved)
	addresses := f.Addresses()
	addresses[i] = to
	if _, err := ParseAddresses(addresses); err != nil {
		return Peer{}, err
	}
	f.Peers[i] = Peer{Name: moved.Name, Address: to, MovedFrom: moved.Address, MovedAt: max(time.Now().Unix(), moved.MovedAt+1)}
	return f.Peers[i], nil
}

// ParseAddresses checks the addresses of all of a cluster's peers, and returns their usual spelling.
func ParseAddresses(texts []string) ([]string, error) {
	var addresses []string
	onLoopback := 0
	for _, text := range texts {
		address, err := ParseAddress(text)
		if err != nil {
			return nil, err
		}
		if slices.Contains(addresses, address) {
			return nil, fmt.Errorf("two peers have the address %s", address)
		}
		if isLoopback(address) {
			onLoopback++
		}
		addresses = append(addresses, address)
	}
	if len(addresses) != 3 && len(addresses) != 5 {
		return nil, fmt.Errorf("a cluster has three or five peers, not %d; further nodes can join it without a vote", len(addresses))
	}
	if onLoopback > 0 && onLoopback < len(addresses) {
		return nil, errors.New("only some peers have a loopback address, which other machines cannot reach")
	}
	return addresses, nil
}

// hostName leaves out what ends in a number, which is a mistyped IP address.
var hostName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z_-][a-z0-9_-]*$`)

// ParseAddress checks a node's HOST:PORT, and returns its usual spelling.
func ParseAddress(text string) (string, error) {
	malformed := fmt.Errorf("a node's address is HOST:PORT, like 10.0.0.1:7011 or [fd00::1]:7011, not %q", text)
	host, portText, err := net.SplitHostPort(strings.TrimSpace(text))
	if err != nil {
		return "", malformed
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return "", malformed
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		host = strings.ToLower(strings.TrimSuffix(host, "."))
		if !hostName.MatchString(host) {
			return "", malformed
		}
		return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
	}
	ip = ip.Unmap()
	if ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" {
		return "", fmt.Errorf("%s is not an address at which other machines can reach a node", text)
	}
	return netip.AddrPortFrom(ip, uint16(port)).String(), nil
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // It has been parsed.
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

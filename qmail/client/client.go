// Package client is a mail client's side of a beacon.
//
// A [Client] sends single commands to one beacon, and [Send] publishes a Tell with fail-over. A
// [Listener] follows a mailbox on all its beacons and loses no Tell, wherever it is stopped: it
// keeps what it receives in a [Store], of which [Inbox] is the default.
package client

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// The timeouts of Options that give none. A beacon's gate may spend 13 seconds on a Tell.
const (
	defaultTimeout     = 10 * time.Second
	defaultTellTimeout = 15 * time.Second
)

// longestHold is the most that the protocol can express.
const longestHold = 65535 * time.Second

// Options tune a Client. The zero value is ready for use.
type Options struct {
	// Timeout bounds connecting, and the wait for a reply beyond the request's hold, and any pause
	// within a reply. One that keeps coming may take as long as it needs. Zero means 10 seconds.
	Timeout time.Duration
	// TellTimeout bounds the wait for the reply to a Tell. Zero means Timeout if that is given, and
	// else 15 seconds.
	TellTimeout time.Duration
	// ContinueLegacyCounter is for servers whose replies to Ping and Peek do not restart the
	// keystream.
	ContinueLegacyCounter bool
	// Dial replaces net.Dialer's DialContext, as for a proxy. A connection then counts as loopback
	// only if its far end is the very IP address and port of the Server.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// OnFailover, if set, gets the reason why a node of a cluster was passed over for another. Commands
	// that run at once may call it at once.
	OnFailover func(reason error)
}

// Client sends one mailbox's commands to one beacon, which may be a cluster with several addresses.
// It is safe for concurrent use, and a parked poll delays no other command.
//
// A command fails with its context's error, with a *[StatusError], or with an error that wraps
// [ErrUnreachable] or [wire.ErrReply].
type Client struct {
	caller  wire.Caller
	options Options
	// nodes are the beacon's addresses, in the order in which this mailbox tries them.
	nodes []*node
	// current is the one of them that gets the next command.
	current atomic.Pointer[node]
	// mayUseProxy is set if the caller gave Options.Dial.
	mayUseProxy bool
	// received counts the bytes of all replies.
	received  atomic.Int64
	unsettled unsettledTells
}

// New returns a client that connects when it is first used.
func New(key coins.Key, server Server, options Options) (*Client, error) {
	return NewCluster(key, server.RAIDA, []string{server.Address}, options)
}

// NewCluster returns one client for the nodes of a cluster, whose addresses may come in any order.
// It stays with one node, and repeats a command on another if that one fails.
func NewCluster(key coins.Key, raida qmail.RAIDA, addresses []string, options Options) (*Client, error) {
	if len(addresses) == 0 {
		return nil, fmt.Errorf("no address was given for beacon %d", raida)
	}
	if raida >= qmail.RAIDACount {
		return nil, fmt.Errorf("%s: %w", Server{RAIDA: raida, Address: addresses[0]}, errRAIDA)
	}
	if least := min(options.Timeout, options.TellTimeout); least < 0 {
		return nil, fmt.Errorf("the timeout %s is negative", least)
	}
	options.TellTimeout = cmp.Or(options.TellTimeout, options.Timeout, defaultTellTimeout)
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	mayUseProxy := options.Dial != nil
	if !mayUseProxy {
		options.Dial = new(net.Dialer).DialContext
	}
	caller := wire.Caller{
		RAIDA:                 raida,
		Mailbox:               key.Mailbox,
		AN:                    key.ANs[raida],
		ContinueLegacyCounter: options.ContinueLegacyCounter,
	}
	c := &Client{caller: caller, options: options, mayUseProxy: mayUseProxy}
	c.setNodes(rankAddresses(key.Mailbox, addresses))
	return c, nil
}

// NewBeacons returns a client for each RAIDA id among the servers, in the order in which the ids
// first appear. Servers that share an id are the nodes of one cluster.
func NewBeacons(key coins.Key, servers []Server, options Options) ([]*Client, error) {
	if len(servers) == 0 {
		return nil, errNoBeacon
	}
	var ids []qmail.RAIDA
	addresses := map[qmail.RAIDA][]string{}
	for _, server := range servers {
		if !slices.Contains(ids, server.RAIDA) {
			ids = append(ids, server.RAIDA)
		}
		addresses[server.RAIDA] = append(addresses[server.RAIDA], server.Address)
	}
	var beacons []*Client
	for _, id := range ids {
		beacon, err := NewCluster(key, id, addresses[id], options)
		if err != nil {
			return nil, err
		}
		beacons = append(beacons, beacon)
	}
	return beacons, nil
}

// setNodes makes the first address the current one.
func (c *Client) setNodes(addresses []string) {
	for _, address := range addresses {
		c.nodes = append(c.nodes, &node{client: c, server: Server{RAIDA: c.caller.RAIDA, Address: address}})
	}
	c.current.Store(c.nodes[0])
}

// Close closes the idle connections. Commands under way finish, and then close theirs.
func (c *Client) Close() error {
	for _, n := range c.nodes {
		n.idle.close()
	}
	return nil
}

func (c *Client) closeIdle() {
	for _, n := range c.nodes {
		n.idle.drain()
	}
}

// Server is the beacon that the client talks to. Of a cluster it names the node that is in use.
func (c *Client) Server() Server { return c.current.Load().server }

// Mailbox is the mailbox that the client speaks for.
func (c *Client) Mailbox() qmail.Mailbox { return c.caller.Mailbox }

// Format prints the mailbox and the server under every verb, and never the AN.
func (c *Client) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "%s on %s", c.Mailbox(), c.Server()) }

func (c *Client) as(device qmail.Device) *wire.Caller {
	caller := c.caller
	caller.Device = device
	return &caller
}

// Echo checks that the server is up and holds the mailbox's AN.
func (c *Client) Echo(ctx context.Context) error {
	_, err := c.do(ctx, request{build: func() ([]byte, wire.Call) { return c.caller.AppendEcho(nil) }})
	return err
}

// Tell publishes a record that this mailbox wrote, and offers no fee. With no error, the Tell is on
// the beacon's disk for every recipient; [Send] also says who got it after an error. Repeating it
// is harmless; sending other bytes under the same GUID is an edit.
func (c *Client) Tell(ctx context.Context, record qmail.Record, to ...qmail.Mailbox) error {
	return c.TellEnvelope(ctx, record, qmail.EnvelopeTo(to...))
}

// TellEnvelope is Tell with fees, and with recipients marked as to, cc or bcc.
func (c *Client) TellEnvelope(ctx context.Context, record qmail.Record, e qmail.Envelope) error {
	_, err := SendEnvelope(ctx, []*Client{c}, record, e)
	return err
}

func (c *Client) checkTell(record qmail.Record, to []qmail.Recipient) error {
	if _, err := qmail.ParseRecord(record); err != nil {
		return err
	}
	switch {
	case !record.HasManifest():
		return fmt.Errorf("%w: it has no manifest, and such old records can only be imported", qmail.ErrRecord)
	case record.Sender() != c.Mailbox():
		return fmt.Errorf("the record's sender is %s, but the key is that of %s; send it with the sender's key", record.Sender(), c.Mailbox())
	case len(to) < 1 || len(to) > wire.MaxRecipients:
		return fmt.Errorf("a Tell needs 1 to %d recipients, not %d", wire.MaxRecipients, len(to))
	}
	return nil
}

// Peek lists the Tells whose sender's timestamp is at or after since. Like Ping, it lets an
// eavesdropper work out the AN, so use Wait where the server has it.
func (c *Client) Peek(ctx context.Context, since qmail.Timestamp) (wire.List, error) {
	reply, err := c.do(ctx, request{build: func() ([]byte, wire.Call) { return c.caller.AppendPeek(nil, since) }})
	if err != nil {
		return wire.List{}, err
	}
	return parseList(reply)
}

// Ping is Peek that parks while there is nothing to list. Its list is empty if the server's hold
// ends first.
func (c *Client) Ping(ctx context.Context, since qmail.Timestamp) (wire.List, error) {
	reply, err := c.do(ctx, request{
		build: func() ([]byte, wire.Call) { return c.caller.AppendPing(nil, since) },
		hold:  longestHold,
		parks: true,
	})
	if hasStatus(err, wire.StatusHoldEnded) {
		return wire.List{}, nil
	}
	if err != nil {
		return wire.List{}, err
	}
	return parseList(reply)
}

func parseList(reply answer) (wire.List, error) {
	var list wire.List
	if err := wire.ParseList(reply.payload, &list); err != nil {
		return wire.List{}, fmt.Errorf("%w; check that the legacy reply counter is set as the server's is", reply.from.badReply(err))
	}
	return list, nil
}

// Status sends beacon_status. A server without group 22 refuses it with wire.StatusUnknownGroup.
func (c *Client) Status(ctx context.Context, device qmail.Device) (wire.Info, error) {
	reply, err := c.do(ctx, c.statusRequest(device))
	if err != nil {
		return wire.Info{}, err
	}
	info, err := wire.ParseInfo(reply.payload)
	if err != nil {
		return wire.Info{}, reply.from.badReply(err)
	}
	return info, nil
}

func (c *Client) statusRequest(device qmail.Device) request {
	return request{build: func() ([]byte, wire.Call) { return c.as(device).AppendBeaconStatus(nil) }}
}

// Wait lists the Tells after a cursor, and parks while there are none unless w.NoPark is set.
// The end of the hold is an empty page, not an error.
func (c *Client) Wait(ctx context.Context, device qmail.Device, w wire.Wait) (wire.Page, error) {
	return c.wait(ctx, device, w, 0)
}

// wait allows for a server that ends holds up to sweep late.
func (c *Client) wait(ctx context.Context, device qmail.Device, w wire.Wait, sweep time.Duration) (wire.Page, error) {
	hold := longestHold
	switch {
	case w.NoPark:
		hold = 0
	case w.MaxHold > 0:
		hold = min(w.MaxHold, longestHold).Truncate(time.Second) + time.Second + sweep
	}
	began := time.Now()
	build := func() ([]byte, wire.Call) { return c.as(device).AppendWait(nil, restOf(w, time.Since(began))) }
	reply, err := c.do(ctx, request{build: build, hold: hold, parks: !w.NoPark})
	if err != nil {
		return wire.Page{}, err
	}
	var page wire.Page
	if err := wire.ParsePage(reply.payload, w.Cursor, &page); err != nil {
		return wire.Page{}, reply.from.badReply(err)
	}
	return page, nil
}

// restOf shortens the hold of a wait that is sent again, so that it ends when the first would have.
func restOf(w wire.Wait, spent time.Duration) wire.Wait {
	if w.MaxHold > time.Second {
		w.MaxHold = max(w.MaxHold-spent.Truncate(time.Second), time.Second)
	}
	return w
}

// Ack tells the beacon that a device has stored these versions, in as many requests as it
// takes, and returns a result for each. After an error it is safe to send them all again.
func (c *Client) Ack(ctx context.Context, device qmail.Device, acks ...qmail.Ack) ([]qmail.AckResult, error) {
	var results []qmail.AckResult
	for batch := range slices.Chunk(acks, wire.MaxAcks) {
		reply, err := c.do(ctx, request{build: func() ([]byte, wire.Call) { return c.as(device).AppendAck(nil, batch...) }})
		if err != nil {
			return nil, err
		}
		results, err = wire.ParseAckResults(reply.payload, len(batch), results)
		if err != nil {
			return nil, reply.from.badReply(err)
		}
	}
	return results, nil
}

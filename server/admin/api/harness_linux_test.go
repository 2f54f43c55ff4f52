package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server"
	"github.com/beacon/beacon/server/admin"
)

var (
	alice = qmail.Mailbox{Serial: 1}
	bob   = qmail.Mailbox{Serial: 2}
	carol = qmail.Mailbox{Serial: 3}
)

// patience only bounds a failing test.
const patience = 30 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// testBeacon is a server with its API on both doors. Its upkeep runs only when a test says so.
type testBeacon struct {
	t      testing.TB
	dir    string
	api    *Server
	engine *engine.Engine
	socket *Client
	url    string
	log    *lockedBuffer
	// operator is the secret of the token "root".
	operator string
	sent     uint32
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func startBeacon(t testing.TB) *testBeacon {
	b := &testBeacon{t: t, dir: t.TempDir(), log: new(lockedBuffer)}
	logger := slog.New(slog.NewTextHandler(b.log, nil))
	b.api = NewServer(logger)
	options := server.Options{
		Data: b.dir, Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", AdminHandler: b.api.PortHandler(), Logger: logger,
		Engine: server.EngineOptions{SegmentSize: engine.MinSegmentSize, CompressAfter: time.Nanosecond},
		OpenEngine: func(ctx context.Context, dir string, opts engine.Options) (*engine.Engine, error) {
			opts.ManualUpkeep = true
			return engine.Open(ctx, dir, opts)
		},
	}
	s, err := server.Listen(options)
	must(t, err)
	t.Cleanup(func() {
		b.api.Close()
		must(t, s.Close())
	})
	b.url = "http://" + s.AdminAddr().String()
	b.want(http.StatusServiceUnavailable, "", get, "/status", "")

	must(t, s.Open(t.Context()))
	b.engine = s.Engine()
	b.api.Start(admin.NewBeacon(s, &options, nil), s.AdminConnections(), b.url)
	must(t, b.api.ListenOnSocket(b.dir))
	b.socket, err = Dial(b.dir)
	must(t, err)
	b.operator = b.addToken("root", tokens.Operator)
	return b
}

func (b *testBeacon) addToken(name string, role tokens.Role) string {
	secret := tokens.NewSecret()
	_, err := b.socket.AddToken(b.t.Context(), tokens.Token{Name: name, Role: role, Hash: secret.Hash()})
	must(b.t, err)
	return secret.Reveal()
}

func (b *testBeacon) remote(secret string) *Client {
	client, err := Connect(Remote{URL: b.url, Token: tokens.Secret(secret)})
	must(b.t, err)
	return client
}

// newTells are n that the beacon has not seen.
func (b *testBeacon) newTells(from, to qmail.Mailbox, n int) (tells []admin.ImportedTell) {
	for range n {
		b.sent++
		var guid qmail.GUID
		binary.BigEndian.PutUint32(guid[:], b.sent)
		tells = append(tells, admin.ImportedTell{Mailbox: to, Record: qmail.SampleRecord(guid, from, 1), FileTime: time.Unix(1, 0)})
	}
	return tells
}

func (b *testBeacon) send(from, to qmail.Mailbox, n int) []admin.ImportedTell {
	b.t.Helper()
	tells := b.newTells(from, to, n)
	_, err := b.socket.Import(b.t.Context(), tells, false)
	must(b.t, err)
	return tells
}

func (b *testBeacon) holds(m qmail.Mailbox) int {
	box, err := b.socket.Mailbox(b.t.Context(), m, nil)
	must(b.t, err)
	return box.Tells
}

// reply is one on the port whose body is still open. It is closed when the test ends.
type reply struct {
	t      testing.TB
	status int
	header http.Header
	body   *bufio.Reader
	hangUp func()
}

// open takes headers as pairs of a name and a value.
func (b *testBeacon) open(secret, method, path, body string, headers ...string) reply {
	b.t.Helper()
	ctx, hangUp := context.WithTimeout(b.t.Context(), patience)
	b.t.Cleanup(hangUp)
	request, err := http.NewRequestWithContext(ctx, method, b.url+prefix+path, strings.NewReader(body))
	must(b.t, err)
	request.Close = true
	if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The end of its context closes it.
	must(b.t, err)
	return reply{t: b.t, status: response.StatusCode, header: response.Header, body: bufio.NewReader(response.Body), hangUp: hangUp}
}

func (r reply) rest() string {
	r.t.Helper()
	text, err := io.ReadAll(r.body)
	must(r.t, err)
	return string(text)
}

// want makes a call on the port, and returns its whole reply.
func (b *testBeacon) want(status int, secret, method, path, body string) string {
	b.t.Helper()
	r := b.open(secret, method, path, body)
	text := r.rest()
	if r.status != status {
		b.t.Fatalf("%s %s %.100s: status %d, want %d: %s", method, path, body, r.status, status, text)
	}
	return text
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func wantText(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("%q is not in:\n%s", want, text)
	}
}

// examples has a good call of each operation that the port serves, with the least role that may make it.
var examples = []struct {
	role               tokens.Role // Empty if it needs no token.
	method, path, body string
	described          string // Its path in the description, if that differs.
	isEndless          bool
}{
	{role: tokens.Read, method: get, path: "/status"},
	{role: tokens.Read, method: get, path: "/samples"},
	{role: tokens.Read, method: get, path: "/top"},
	{role: tokens.Read, method: get, path: "/cluster"},
	{role: tokens.Read, method: get, path: "/summary"},
	{role: tokens.Read, method: get, path: "/mailboxes"},
	{role: tokens.Read, method: get, path: "/mailboxes/2@bit", described: "/mailboxes/{address}"},
	{role: tokens.Read, method: get, path: "/mailboxes/0:2/tells", described: "/mailboxes/{address}/tells"},
	{role: tokens.Read, method: get, path: "/retention"},
	{role: tokens.Hints, method: get, path: "/hints", isEndless: true},
	{role: tokens.Operator, method: post, path: "/block", body: `{"blocks":[{"sender":"9@bit"},{"sender":"9@bit","to":"2@bit"}]}`},
	{role: tokens.Read, method: get, path: "/blocks"},
	{role: tokens.Operator, method: post, path: "/unblock", body: `{"blocks":[{"sender":"9@bit","to":null}]}`},
	{role: tokens.Operator, method: post, path: "/purge", body: `{"mailbox":"2@bit","list":true,"apply":true}`},
	{role: tokens.Operator, method: post, path: "/unpurge", body: `{"all_mailboxes":true,"sender":"1@bit","list":true,"apply":true}`},
	{role: tokens.Operator, method: drop, path: "/mailboxes/2@bit/devices/3", described: "/mailboxes/{address}/devices/{device}"},
	{role: tokens.Operator, method: post, path: "/retention", body: `{"retention_seconds":86400.5,"apply":true}`},
	{role: tokens.Operator, method: post, path: "/verify"},
	{role: tokens.Operator, method: get, path: "/tokens"},
	{role: tokens.Operator, method: drop, path: "/tokens/spare", described: "/tokens/{name}"},
	{role: tokens.Read, method: get, path: "/events"},
	{role: tokens.Read, method: get, path: "/changes"},
	{role: tokens.Read, method: post, path: "/logins"},
	{role: tokens.Hints, method: get, path: "/session"},
	{role: tokens.Read, method: drop, path: "/session"},
	{method: post, path: "/sessions", body: `{"secret":"SECRET"}`},
	{method: get, path: "/openapi.json"},
}

// eachExample gives the operator's reply to each example that ends, on a beacon that has Tells.
func (b *testBeacon) eachExample(visit func(method, describedPath, body string, r reply)) {
	b.addToken("spare", tokens.Read)
	for _, e := range examples {
		if !e.isEndless {
			body := strings.ReplaceAll(e.body, "SECRET", b.operator)
			visit(e.method, cmp.Or(e.described, e.path), body, b.open(b.operator, e.method, e.path, body))
		}
	}
}

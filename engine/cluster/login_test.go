package cluster

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

func keyPair(t *testing.T, kind nkeys.PrefixByte) (pair nkeys.KeyPair, public string, seed []byte) {
	pair, err := nkeys.CreatePair(kind)
	must(t, err)
	public, err = pair.PublicKey()
	must(t, err)
	seed, err = pair.Seed()
	must(t, err)
	return pair, public, seed
}

func saved(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// oneServer starts a NATS server on loopback and returns its URL.
func oneServer(t *testing.T, o *server.Options) string {
	o.Host, o.Port, o.NoLog, o.NoSigs, o.AuthTimeout = "127.0.0.1", server.RANDOM_PORT, true, true, 30
	s, err := server.NewServer(o)
	must(t, err)
	t.Cleanup(s.Shutdown)
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the NATS server did not start")
	}
	return s.ClientURL()
}

func TestFilesLogInAndABadOneIsNamed(t *testing.T) {
	operator, operatorID, _ := keyPair(t, nkeys.PrefixByteOperator)
	account, accountID, accountSeed := keyPair(t, nkeys.PrefixByteAccount)
	_, userID, userSeed := keyPair(t, nkeys.PrefixByteUser)
	accountJWT, err := jwt.NewAccountClaims(accountID).Encode(operator)
	must(t, err)
	userJWT, err := jwt.NewUserClaims(userID).Encode(account)
	must(t, err)
	creds, err := jwt.FormatUserConfig(userJWT, userSeed)
	must(t, err)
	accounts := new(server.MemAccResolver)
	must(t, accounts.Store(accountID, accountJWT))
	byCreds := oneServer(t, &server.Options{TrustedKeys: []string{operatorID}, AccountResolver: accounts})
	byNKey := oneServer(t, &server.Options{Nkeys: []*server.NkeyUser{{Nkey: userID}}})

	connect(t, Options{URLs: byCreds, Name: "login", CredentialsFile: saved(t, creds)})
	connect(t, Options{URLs: byNKey, Name: "login", NKeyFile: saved(t, userSeed)})

	cert, key, _ := selfSigned(t)
	for _, bad := range []string{saved(t, []byte("junk\n")), saved(t, nil), filepath.Join(t.TempDir(), "missing")} {
		for name, o := range map[string]Options{
			"credentials": {URLs: byCreds, CredentialsFile: bad},
			"NKey":        {URLs: byNKey, NKeyFile: bad},
			"authorities": {URLs: byNKey, CAFile: bad},
			"certificate": {URLs: byNKey, CertFile: bad, KeyFile: key},
			"key":         {URLs: byNKey, CertFile: cert, KeyFile: bad},
		} {
			t.Run(name, func(t *testing.T) {
				o.Name = "login"
				_, err := Connect(t.Context(), o)
				refused(t, err, bad)
			})
		}
	}

	notAUsers := saved(t, accountSeed)
	_, err = Connect(t.Context(), Options{URLs: byNKey, Name: "login", NKeyFile: notAUsers})
	refused(t, err, notAUsers)
}

func TestHugeOrEndlessLoginFileIsRefusedUnread(t *testing.T) {
	url := oneServer(t, new(server.Options))
	cert, key, _ := selfSigned(t)
	huge := saved(t, make([]byte, maxLoginFileBytes+1))
	for bad, cause := range map[string]string{huge: "is larger than 1 MiB", os.DevNull: "is not a regular file"} {
		for _, o := range []Options{
			{CredentialsFile: bad}, {NKeyFile: bad}, {CAFile: bad}, {CertFile: bad, KeyFile: key}, {CertFile: cert, KeyFile: bad},
		} {
			o.URLs, o.Name = url, "login"
			_, err := Connect(t.Context(), o)
			refused(t, err, bad+" "+cause)
		}
	}
}

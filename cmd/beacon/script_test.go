package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/beacon/beacon/internal/ports"
	"github.com/beacon/beacon/qmail/wire"
)

func TestMain(m *testing.M) {
	// The package is installed only where a test says so, whatever this machine has.
	packageRoot = cmp.Or(os.Getenv("PACKAGE_ROOT_OF_TEST"), "no-package")
	testscript.Main(m, map[string]func(){"beacon": main})
}

// TestScripts runs testdata/script/*.txtar, in which "exec beacon" is this program. Besides
// testscript's own commands they have:
//
//	serve NAME [FLAG...]   start "beacon serve" on free ports and wait until it answers. It sets
//	                       $NAME to ID=HOST:PORT for --server, and $NAME_ADDR and $NAME_ADMIN to
//	                       HOST:PORT. Serving a NAME again uses the same ports.
//	spawn NAME ARG...      start "beacon ARG..."; like serve, it writes to NAME.out and NAME.err
//	[!] halt NAME          send SIGTERM, and expect exit status 0
//	[!] finish NAME        wait for the end, and expect exit status 0
//	crash NAME             send SIGKILL
//	signal NAME SIGNAL     send a signal, such as STOP or CONT
//	await REGEXP FILE      wait until the file matches
//	until REGEXP ARG...    repeat "beacon ARG..." until its standard output matches
//	capture VAR REGEXP     set $VAR to the first group that matches in the last standard output
//	freeport VAR           set $VAR to a HOST:PORT on which nothing listens
//	oldserver VAR ADDR     set $VAR to the HOST:PORT of a proxy that answers 5 to group 22
//	certificate NAME       write NAME.crt and NAME.key, for 127.0.0.1
//	hints FILE ADDR TOKEN [ID]  copy a beacon's stream of hints to FILE, from now on. TOKEN names a file
func TestScripts(t *testing.T) { testscript.Run(t, scriptParams("testdata/script")) }

func scriptParams(dir string) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			if runtime.GOOS != "linux" {
				env.T().Skip("beacon serve needs Linux")
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[scriptProcesses{}] = map[string]*scriptProcess{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": scriptServe, "spawn": scriptSpawn, "halt": scriptHalt, "finish": scriptFinish,
			"crash": scriptCrash, "await": scriptAwait, "until": scriptUntil, "capture": scriptCapture,
			"signal": scriptSignal, "freeport": scriptFreePort, "oldserver": scriptOldServer,
			"certificate": scriptCertificate, "hints": scriptHints,
		},
	}
}

// scriptPatience only bounds a failing test.
const scriptPatience = time.Minute

type scriptProcesses struct{}

type scriptProcess struct {
	*exec.Cmd
	done chan struct{}
}

func scriptProcessesOf(ts *testscript.TestScript) map[string]*scriptProcess {
	return ts.Value(scriptProcesses{}).(map[string]*scriptProcess)
}

func scriptStart(ts *testscript.TestScript, name string, args []string, env ...string) *scriptProcess {
	p := &scriptProcess{exec.Command("beacon", args...), make(chan struct{})}
	ts.Check(ts.Exec("env", "-0")) // The script's environment has no other way out.
	p.Dir = ts.MkAbs(".")
	p.Env = append(strings.Split(strings.TrimSuffix(ts.ReadFile("stdout"), "\x00"), "\x00"), env...)
	for suffix, stream := range map[string]*io.Writer{".out": &p.Stdout, ".err": &p.Stderr} {
		f, err := os.Create(ts.MkAbs(name + suffix))
		ts.Check(err)
		ts.Defer(func() { _ = f.Close() })
		*stream = f
	}
	ts.Check(p.Start())
	go func() {
		_ = p.Wait()
		close(p.done)
	}()
	ts.Defer(func() {
		_ = p.Process.Kill()
		<-p.done
	})
	scriptProcessesOf(ts)[name] = p
	return p
}

func scriptSpawn(ts *testscript.TestScript, _ bool, args []string) {
	scriptStart(ts, args[0], args[1:])
}

func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	name, raida := args[0], "11"
	if match := regexp.MustCompile(`--raida-id[ =](\d+)`).FindStringSubmatch(strings.Join(args, " ")); match != nil {
		raida = match[1]
	}
	if ts.Getenv(name+"_ADDR") == "" {
		scriptFreePort(ts, false, []string{name + "_ADDR", name + "_ADMIN"})
	}
	address := ts.Getenv(name + "_ADDR")
	ts.Setenv(name, raida+"="+address)
	p := scriptStart(ts, name, slices.Concat([]string{"serve", "--listen", address}, args[1:]), "BEACON_ADMIN="+ts.Getenv(name+"_ADMIN"))
	scriptPoll(ts, "an answer from "+name, func() bool {
		select {
		case <-p.done:
			ts.Fatalf("%s ended with %v:\n%s", name, p.ProcessState, ts.ReadFile(name+".err"))
		default:
		}
		return scriptAnswers(address)
	})
}

// scriptAnswers sends a request that any beacon refuses, and reports whether a reply came.
func scriptAnswers(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	request, _ := new(wire.Caller).AppendBeaconStatus(nil)
	_ = conn.SetDeadline(time.Now().Add(scriptPatience))
	_, _ = conn.Write(request)
	_, err = io.ReadFull(conn, make([]byte, wire.HeaderSize))
	return err == nil
}

func scriptHalt(ts *testscript.TestScript, neg bool, args []string) {
	ts.Check(scriptProcessesOf(ts)[args[0]].Process.Signal(syscall.SIGTERM))
	scriptFinish(ts, neg, args)
}

func scriptCrash(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(scriptProcessesOf(ts)[args[0]].Process.Kill())
	scriptFinish(ts, true, args)
}

// scriptSignal goes through the shell's kill, since not every system that this file builds for has SIGSTOP.
func scriptSignal(ts *testscript.TestScript, _ bool, args []string) {
	pid := scriptProcessesOf(ts)[args[0]].Process.Pid
	ts.Check(exec.Command("sh", "-c", fmt.Sprintf("kill -%s %d", args[1], pid)).Run())
}

func scriptFinish(ts *testscript.TestScript, neg bool, args []string) {
	p := scriptProcessesOf(ts)[args[0]]
	select {
	case <-p.done:
	case <-time.After(scriptPatience):
		ts.Fatalf("%s is still running:\n%s", args[0], ts.ReadFile(args[0]+".err"))
	}
	if p.ProcessState.Success() == neg {
		ts.Fatalf("%s ended with %v:\n%s", args[0], p.ProcessState, ts.ReadFile(args[0]+".err"))
	}
}

func scriptPoll(ts *testscript.TestScript, what string, done func() bool) {
	for start, pause := time.Now(), 5*time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Since(start) > scriptPatience {
			ts.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	scriptPoll(ts, fmt.Sprintf("%q in %s", args[0], args[1]), func() bool {
		text, _ := os.ReadFile(ts.MkAbs(args[1]))
		return pattern.Match(text)
	})
}

// scriptUntil runs a verb until its output matches. The verb must then succeed, or fail if it is negated.
func scriptUntil(ts *testscript.TestScript, fails bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	scriptPoll(ts, args[0], func() bool {
		failed := ts.Exec("beacon", args[1:]...) != nil
		return failed == fails && pattern.MatchString(ts.ReadFile("stdout"))
	})
}

func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if len(match) < 2 {
		ts.Fatalf("no group of %q matches in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func scriptFreePort(ts *testscript.TestScript, _ bool, variables []string) {
	var reserved ports.Set
	ts.Defer(reserved.Release)
	for _, variable := range variables {
		address, err := reserved.Reserve()
		ts.Check(err)
		ts.Setenv(variable, address.String())
	}
}

// scriptOldServer stands for a server from before group 22, which takes one request on a connection.
func scriptOldServer(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	ts.Setenv(args[0], listener.Addr().String())
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				go relayOneOldRequest(conn, args[1])
			}
		}
	}()
}

func relayOneOldRequest(conn net.Conn, address string) {
	defer conn.Close()
	var packet bytes.Buffer
	if _, err := io.CopyN(&packet, conn, wire.HeaderSize); err != nil {
		return
	}
	request, _ := wire.Server{RAIDA: 11}.ParseHeader(packet.Bytes())
	if request.Command.Group() == wire.GroupBeacon {
		// raidax echoes neither the group nor the nonce, and resets by leaving the body unread.
		reply := request.AppendStatus(nil, wire.StatusUnknownGroup, 0)
		reply[3], reply[6], reply[7] = 0, 0, 0
		_, _ = conn.Write(reply)
		return
	}
	_, _ = io.CopyN(&packet, conn, int64(request.BodySize))
	upstream, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer upstream.Close()
	_, _ = packet.WriteTo(upstream)
	_, _ = io.CopyN(&packet, upstream, wire.HeaderSize)
	size, _ := wire.ReplySize(packet.Bytes())
	_, _ = io.CopyN(&packet, upstream, int64(size))
	_, _ = packet.WriteTo(conn)
}

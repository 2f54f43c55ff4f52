package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func (w workplace) eventually(what string, holds func() bool) {
	w.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > scriptPatience {
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w workplace) metric(admin, name string) float64 {
	w.t.Helper()
	response, err := http.Get("http://" + admin + "/metrics")
	w.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	w.check(err)
	match := regexp.MustCompile(`\n` + name + ` (\S+)`).FindSubmatch(text)
	if match == nil {
		w.t.Fatalf("there is no metric %s", name)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	w.check(err)
	return value
}

func (w workplace) tell(address string) {
	w.t.Helper()
	w.run("beacon tell --timeout 1m --key 00060000000001.key --server 11=" + address + " 1@bit")
}

func TestSIGHUPIsLoggedAndChangesNothing(t *testing.T) {
	w := workplace{t, t.TempDir()}
	w.run("beacon mailbox add 1@bit")
	s := w.serve("exec beacon serve")
	for range 2 {
		w.check(s.Process.Signal(syscall.SIGHUP))
		w.awaitLog(s, "SIGHUP changes nothing")
	}
	w.tell(s.address)
	w.stop(s)
}

func TestBeaconOutlivesTheReaderOfItsLog(t *testing.T) {
	for name, mishap := range map[string]func(w workplace, reader *os.File){
		"ended": func(w workplace, reader *os.File) { w.check(reader.Close()) },
		"stalled": func(w workplace, reader *os.File) {
			_, err := unix.FcntlInt(reader.Fd(), unix.F_SETPIPE_SZ, 1) // So that it fills soon.
			w.check(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := workplace{t, t.TempDir()}
			w.run("beacon mailbox add 1@bit")
			reader, writer, err := os.Pipe()
			w.check(err)
			defer reader.Close()
			s := served{Cmd: w.command("exec beacon serve"), log: bufio.NewScanner(reader)}
			s.Stderr = writer
			w.check(s.Start())
			w.check(writer.Close())
			addresses := w.awaitLog(s, `listen=(\S+) admin=(\S+)`)
			w.awaitLog(s, "msg=ready")

			mishap(w, reader)
			w.eventually("a line is dropped", func() bool {
				for range 100 { // Each is worth a line.
					w.check(s.Process.Signal(syscall.SIGHUP))
					time.Sleep(20 * time.Microsecond)
				}
				return w.metric(addresses[2], "beacon_log_lines_dropped_total") > 0
			})
			w.tell(addresses[1])
			w.check(s.Process.Signal(syscall.SIGTERM))
			w.check(s.Wait())
		})
	}
}

func TestSocketFromSystemdLosesNoClientToACrash(t *testing.T) {
	w := workplace{t, t.TempDir()}
	w.run("beacon mailbox add 1@bit")
	kept, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	w.check(err)
	defer kept.Close()
	socket, err := kept.File()
	w.check(err)
	defer socket.Close()
	for _, end := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		client, err := net.Dial("tcp", kept.Addr().String()) // No beacon is running.
		w.check(err)
		defer client.Close()
		w.check(client.SetDeadline(time.Now().Add(scriptPatience)))
		_, err = client.Write(make([]byte, 32))
		w.check(err)

		beacon := w.command("LISTEN_FDS=1 LISTEN_PID=$$ exec beacon serve")
		beacon.ExtraFiles = []*os.File{socket}
		w.check(beacon.Start())
		_, err = io.ReadFull(client, make([]byte, 32))
		w.check(err)
		w.check(client.Close())
		w.tell(kept.Addr().String())
		w.check(beacon.Process.Signal(end))
		if err := beacon.Wait(); end == syscall.SIGTERM {
			w.check(err)
		}
	}
}

func TestUnitRestartsTheBeaconWhateverItsExitStatus(t *testing.T) {
	unit, err := os.ReadFile("../../deploy/systemd/beacon.service")
	if err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]bool{
		`Restart=always$`: true, `StartLimitIntervalSec=0$`: true, `RestartPreventExitStatus=`: false, `Environment=.*RETENTION`: false,
	} {
		if regexp.MustCompile(`(?m)^`+pattern).Match(unit) != want {
			t.Errorf("a line like %s: want %v", pattern, want)
		}
	}
}

package console_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	// The tests run the binary. With this import, a change to the beacon voids their cached results.
	_ "github.com/beacon/beacon/server/daemon"
)

// patience only bounds a failing test.
const patience = 60 * time.Second

var errNoBrowser = errors.New("these tests need Chromium or Chrome on the PATH")

// The tests share one binary and one browser, which the first to need them sets up.
var (
	setUp       = sync.OnceValue(buildAndStartBrowser)
	scratch     string
	binary      string
	browser     context.Context
	stopBrowser = func() {}
)

func TestMain(m *testing.M) {
	var err error
	scratch, err = os.MkdirTemp("", "beacon-console-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
	stopBrowser()
}

// needBrowser skips the test if there is none.
func needBrowser(t *testing.T) {
	t.Helper()
	err := setUp()
	if errors.Is(err, errNoBrowser) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func buildAndStartBrowser() error {
	program, err := findBrowser()
	if err != nil {
		return err
	}
	binary = filepath.Join(scratch, "beacon")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../../../cmd/beacon").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build the beacon: %w\n%s", err, output)
	}

	// The browser visits only the tests' own servers, and its sandbox does not start in many containers.
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(program),
		chromedp.NoSandbox,
		chromedp.DisableGPU,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// Each window would load these parts of the address bar, which costs more than its test.
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup"),
		chromedp.StartTimeout(2 * patience),
		chromedp.WindowSize(1280, 900),
	})
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	var closeBrowser func()
	browser, closeBrowser = chromedp.NewContext(allocator)
	stopBrowser = func() {
		closeBrowser()
		stopAllocator()
	}
	return chromedp.Do(browser)
}

func findBrowser() (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errNoBrowser
}

// eventually fails the test with check's last error, unless check succeeds in time.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

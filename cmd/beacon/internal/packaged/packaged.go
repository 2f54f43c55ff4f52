// Package packaged finds the store and the settings of the beacon that is installed as a service,
// as the files in deploy/ lay it out.
package packaged

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	settingsFile = "etc/default/beacon"
	defaultStore = "var/lib/beacon"

	maxSettingsBytes = 1 << 20
)

// Service is an installed beacon. It may not have made its store yet.
type Service struct {
	Store        string
	SettingsFile string
	Settings     map[string]string // By variable. None is empty.
}

// Find returns the service under root, which is "/" outside tests, or nil if none is installed.
func Find(root string) (*Service, error) {
	s := &Service{Store: filepath.Join(root, defaultStore), SettingsFile: filepath.Join(root, settingsFile)}
	if isMissing(s.Store) && isMissing(s.SettingsFile) {
		return nil, nil
	}
	text, err := readSettings(s.SettingsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	s.Settings = parseSettings(text)
	store := s.Settings["BEACON_DATA"]
	if filepath.IsAbs(store) {
		s.Store = store
	} else if store != "" {
		s.Store = filepath.Join(root, store) // A service starts in the root directory.
	}
	return s, nil
}

// Uses reports whether dir is the service's store, under whatever name.
func (s *Service) Uses(dir string) bool { return SameDir(s.Store, dir) }

// SameDir reports whether two paths lead to one directory, or will once that is created.
func SameDir(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	if firstErr == nil && secondErr == nil {
		return os.SameFile(first, second)
	}
	fullA, firstErr := filepath.Abs(a)
	fullB, secondErr := filepath.Abs(b)
	return firstErr == nil && secondErr == nil && fullA == fullB
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func readSettings(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxSettingsBytes+1))
	if len(text) > maxSettingsBytes {
		return "", fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return string(text), err
}

// parseSettings reads an EnvironmentFile of systemd. A dotenv library would come to other values
// than the service: it expands variables, and ends a value at a #.
func parseSettings(text string) map[string]string {
	settings := map[string]string{}
	var assignment strings.Builder
	for line := range strings.Lines(text + "\n\n") { // The empty line ends a last one that asks for more.
		line = strings.TrimRight(line, "\r\n")
		if assignment.Len() == 0 && isComment(line) {
			continue
		}
		line, continues := strings.CutSuffix(line, `\`)
		assignment.WriteString(line)
		if continues {
			continue
		}
		name, value, found := strings.Cut(assignment.String(), "=")
		assignment.Reset()
		name = strings.TrimSpace(name)
		value = unquote(strings.TrimSpace(value))
		if value != "" {
			settings[name] = value
		} else if found {
			delete(settings, name)
		}
	}
	return settings
}

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";")
}

var (
	quotedEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`")
	bareEscapes   = strings.NewReplacer(`\\`, `\`, `\`, ``)
)

func unquote(value string) string {
	switch {
	case isBetween(value, '\''):
		return value[1 : len(value)-1]
	case isBetween(value, '"'):
		return quotedEscapes.Replace(value[1 : len(value)-1])
	}
	return bareEscapes.Replace(value)
}

func isBetween(value string, quote byte) bool {
	return len(value) >= 2 && value[0] == quote && value[len(value)-1] == quote
}

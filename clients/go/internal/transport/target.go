// Package transport parses targets, dials them, and keeps a connection to one.
package transport

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

const (
	forms            = "vsock:CID[:PORT], hvsock:/path[:PORT], unix:/path, http://HOST:PORT, https://HOST, local: or command:SHELL"
	defaultVsockPort = 4747
	// The largest CID or port. The next value means "any" to the kernel.
	maxVsockNumber uint64 = 0xffff_fffe
)

var (
	trailingPort = regexp.MustCompile(`(?s)^(.*):(\d+)$`)
	holdsUser    = regexp.MustCompile(`(?i)^(https?|tcp)://[^/]*@`)
	errNotAURL   = errors.New("it is not a URL such as http://HOST:PORT")
)

// A Target says where an agent is.
type Target struct {
	Scheme string
	// Address is a socket's path, a host and port, or a shell command.
	Address   string
	CID, Port uint32
	// BaseURL goes before each method's path.
	BaseURL string
}

// PlainBaseURL is the BaseURL of a target that is not a URL.
const PlainBaseURL = "http://guestwire"

// ParseTarget parses a target. There is no default, so that a forgotten target cannot run commands on this machine.
func ParseTarget(text string) (Target, error) {
	if text == "" {
		return Target{}, errors.New("no target was given: use " + forms)
	}
	if holdsUser.MatchString(text) {
		// This message leaves the target out, since it holds a secret.
		return Target{}, errors.New("bad target: a URL cannot hold a password: use a token")
	}
	scheme, rest, _ := strings.Cut(text, ":")
	target := Target{Scheme: scheme, Address: rest, Port: defaultVsockPort, BaseURL: PlainBaseURL}
	if err := target.parse(text); err != nil {
		return Target{}, fmt.Errorf("bad target %q: %w", text, err)
	}
	return target, nil
}

func (t *Target) parse(text string) (err error) {
	if strings.ContainsRune(text, 0) {
		return errors.New("it holds a NUL")
	}
	if !strings.Contains(text, ":") {
		return errors.New("use " + forms)
	}
	switch t.Scheme {
	case "vsock":
		cid, port, hasPort := strings.Cut(t.Address, ":")
		if t.CID, err = vsockNumber("CID", cid); err == nil && hasPort {
			t.Port, err = vsockNumber("port", port)
		}
	case "hvsock":
		if parts := trailingPort.FindStringSubmatch(t.Address); parts != nil {
			t.Address = parts[1]
			t.Port, err = vsockNumber("port", parts[2])
		}
		if t.Address == "" {
			return errors.New("give the VMM's socket, as hvsock:/path")
		}
	case "unix":
		if t.Address == "" {
			return errors.New("give the socket, as unix:/path")
		}
	case "http", "https":
		return t.parseURL(text)
	case "command":
		if strings.TrimSpace(t.Address) == "" {
			return errors.New("give a command that runs the agent on stdio")
		}
	case "local":
		if t.Address != "" {
			return errors.New("nothing may follow local")
		}
	case "tcp":
		return fmt.Errorf("an agent that listens on %s is reached as http://%s", text, t.Address)
	default:
		return errors.New("use " + forms)
	}
	return err
}

func (t *Target) parseURL(text string) error {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" {
		return errNotAURL
	}
	if strings.ContainsAny(text, "?#") {
		return errors.New("the URL may have a path, but no query or fragment")
	}
	t.Address = parsed.Host
	if parsed.Port() == "" {
		t.Address = strings.TrimSuffix(t.Address, ":") + map[string]string{"http": ":80", "https": ":443"}[t.Scheme]
	} else if _, err := strconv.ParseUint(parsed.Port(), 10, 16); err != nil {
		return errors.New("the port must be at most 65535")
	}
	if _, _, err := net.SplitHostPort(t.Address); err != nil {
		return errNotAURL
	}
	t.BaseURL = strings.TrimRight(text, "/")
	return nil
}

func vsockNumber(what, digits string) (uint32, error) {
	number, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || number < 1 || number > maxVsockNumber {
		return 0, fmt.Errorf("the %s must be a number from 1 to %d", what, maxVsockNumber)
	}
	return uint32(number), nil
}

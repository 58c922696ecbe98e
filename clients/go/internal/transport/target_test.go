package transport

import (
	"net"
	"strings"
	"testing"
)

func TestTargetsAreParsed(t *testing.T) {
	for text, want := range map[string]Target{
		"vsock:3":                  {"vsock", "3", 3, 4747, PlainBaseURL},
		"vsock:3:52":               {"vsock", "3:52", 3, 52, PlainBaseURL},
		"hvsock:/run/v.sock":       {"hvsock", "/run/v.sock", 0, 4747, PlainBaseURL},
		"hvsock:/run/vm:1:52":      {"hvsock", "/run/vm:1", 0, 52, PlainBaseURL},
		"unix:/run/a@b:1":          {"unix", "/run/a@b:1", 0, 4747, PlainBaseURL},
		"http://[::1]":             {"http", "[::1]:80", 0, 4747, "http://[::1]"},
		"https://host:8443/vm1/":   {"https", "host:8443", 0, 4747, "https://host:8443/vm1"},
		"command:ssh ssh://me@box": {"command", "ssh ssh://me@box", 0, 4747, PlainBaseURL},
		"local:":                   {"local", "", 0, 4747, PlainBaseURL},
	} {
		if got, err := ParseTarget(text); got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestABadTargetNamesItsFault(t *testing.T) {
	for text, words := range map[string]string{
		"":                      "no target",
		"local":                 "use vsock:",
		"local:x":               "nothing may follow",
		"vsock:":                "the CID",
		"vsock:4294967295":      "the CID",
		"vsock:3:0":             "the port",
		"hvsock::52":            "the VMM's socket",
		"unix:":                 "the socket",
		"unix:/a\x00":           "NUL",
		"command: ":             "a command",
		"tcp:host:1":            "http://host:1",
		"http:host":             "not a URL",
		"http://host:65536":     "65535",
		"http://]":              "not a URL",
		"http://host/?a":        "no query",
		"http://me:secret@host": "use a token",
	} {
		_, err := ParseTarget(text)
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
}

func FuzzTarget(f *testing.F) {
	for _, text := range []string{"vsock:3:52", "hvsock:/v:1", "unix:/a", "http://[::1]:1/a", "https://a", "command:a", "local:"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text)
		if err != nil {
			return
		}
		sound := strings.HasPrefix(text, target.Scheme+":") && target.Port != 0 && (target.Address != "") == (text != "local:")
		if strings.HasPrefix(target.Scheme, "http") {
			_, _, err = net.SplitHostPort(target.Address)
		}
		if !sound || err != nil {
			t.Errorf("%q: got %v, %v", text, target, err)
		}
	})
}

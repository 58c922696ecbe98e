package spelling

import "testing"

func TestRespell(t *testing.T) {
	for _, each := range []struct{ field, message, wanted string }{
		{"timeout_ms", "timeout_ms has 90000 ms, and max_timeout_ms is 60000: ask for less", "Timeout has 1m30s, and max_timeout_ms is 1m0s: ask for less"},
		{"cwd", `cwd "my \"timeout_ms\" cwd" is relative`, `Dir "my \"timeout_ms\" cwd" is relative`},
		{"takeover", "takeover needs an owner_key.", "Takeover needs an OwnerKey."},
		{"user", "there is no user in /srv/owner_key", "there is no user in /srv/owner_key"},
		{"limits.memory_bytes", "limits.memory_bytes is 0: give 1 to 9", "Limits.MemoryBytes is 0: give 1 to 9"},
		{"", "timeout_ms", "timeout_ms"},
	} {
		if got := Respell(each.message, each.field); got != each.wanted {
			t.Errorf("got %q, want %q", got, each.wanted)
		}
	}
}

package settings

import (
	"fmt"
	"strings"
	"testing"
)

func TestACMESettings(t *testing.T) {
	const alone = "--acme --route a.test=1 "
	for _, c := range []struct{ args, env, want string }{
		{alone, "HOME=/home/a", "/home/a/.local/state/zonerouter [http-01 tls-alpn-01]"},
		{alone + "--http-port off", "HOME=/home/a XDG_STATE_HOME=/state", "/state/zonerouter [tls-alpn-01 http-01]"},
		{alone + "--state-dir /given --acme-challenges TLS-ALPN-01", "HOME=/home/a", "/given [tls-alpn-01]"},
		{alone, "", "give --state-dir"},
		{"--acme --acme-eab-id a", "ZONEROUTER_ACME_EAB_KEY=ab+/cw==", "ab-_cw"},
		{"--acme --acme-eab-id a", "", "give both or neither"},
		{"--acme --acme-eab-id a --acme-eab-key hidden!", "", "is not base64"},
		{"--acme --acme-directory http://ca.test", "", "starts with https://"},
		{"--acme --acme-challenges dns-01", "", "expected http-01 or tls-alpn-01"},
		{"--acme --acme-email nobody", "", "expected an address"},
		{"--acme-email a@b.test", "", "has no effect without --acme"},
	} {
		s, err := Load(strings.Fields(c.args), strings.Fields(c.env))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintln(s.State.Dir, s.ACME.Challenges, s.ACME.BindingKey, s.Notes)
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "hidden") {
			t.Errorf("%s %s: got %q, want %q", c.env, c.args, got, c.want)
		}
	}
}

package basicauth

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// These come from openssl passwd, with the password "secret".
const file = `apr1:$apr1$8/FdTLPy$jmTFgu8MK7tPHl6r2ouoP1
md5:$1$Mpdun3TP$ngW5C4Lpc.zZkHYhJ7r0Q.
sha256:$5$lQDGERLZXRzAbbU6$YS4kUG8fEsEFfehKGl.p.l7ASrkHEA.P2Hah5lC88/7
sha512:$6$w7xeD7DyI18oU/nU$I63k854WMVI82tn/2lDsIR0BHVWsbLZ18K4krDawfy/r9bQ.AqSERdaTNi0Wi4Fa1/4E1OWbmtxKCivZgjwEz0
sha1:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=
`

func TestEveryKindOfHashAsPeopleSaveIt(t *testing.T) {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	testkit.Must(t, err)
	clean := file + "bcrypt:" + strings.Replace(string(hash), "$2a$", "$2y$", 1) + "\n"
	want, err := ParseUsers(clean)
	testkit.Must(t, err)
	for user, hash := range want {
		if !matches(hash, "secret") || matches(hash, "Secret") || len(want) != 6 {
			t.Errorf("%s is misjudged, of %d users", user, len(want))
		}
	}
	wide := "\xff\xfe"
	for _, c := range []byte(clean) {
		wide += string([]byte{c, 0})
	}
	for _, saved := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), wide,
		"# staff\n\n" + strings.ReplaceAll(clean, "\n", ":a comment \n  "), clean + "apr1:{SHA}" + strings.Repeat("A", 27) + "=",
	} {
		if got, err := ParseUsers(saved); err != nil || !maps.Equal(got, want) {
			t.Errorf("%.40q gives %v", saved, err)
		}
	}
}

func TestMistakesNameTheLineAndQuoteNothing(t *testing.T) {
	for text, want := range map[string]string{
		"# none\n": "no user", "\nalice:hunter2": "line 2: the hash is not", "hunter2": "line 1 is not USER:HASH",
		"a:$2y$15$" + strings.Repeat("a", 53): "cost is 15", "a:$6$rounds=9999999$s$" + strings.Repeat("a", 86): "cost is 9999999",
	} {
		if _, err := ParseUsers(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzParseUsers(f *testing.F) {
	f.Add(file)
	f.Fuzz(func(t *testing.T, text string) {
		users, _ := ParseUsers(text)
		for user, hash := range users {
			if strings.ContainsAny(user, ":\r\n") || !strings.HasPrefix(hash, "$2") && !strings.Contains(hash, "rounds") && matches(hash, "not the password") {
				t.Errorf("%q has %q", user, hash)
			}
		}
	})
}

// While one client's guesses fill its line, others wait for one hash at most.
func TestGuessesHoldUpNobodyElse(t *testing.T) {
	guesser, user := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	release, order := make(chan struct{}), make(chan netip.Addr, 100)
	var group sync.WaitGroup
	queue := func(client netip.Addr, n int) {
		for range n {
			group.Go(func() { _ = inTurn("ns", client, func() { <-release; order <- client }) })
		}
		testkit.Eventually(t, func() error {
			if _, waiters := join(lineKey{"ns", client}, 0); waiters != n {
				return errors.New("they are not all in line")
			}
			return nil
		})
	}
	queue(guesser, maxPerClient)
	if err := inTurn("ns", guesser, func() {}); err != errBusy {
		t.Errorf("one guess too many gives %v", err)
	}
	queue(user, 1)
	testkit.Eventually(t, func() error {
		if _, waiters := join(lineKey{namespace: "ns"}, 0); waiters != 2 {
			return errors.New("not both are at the front of their lines")
		}
		return nil
	})
	close(release)
	if group.Wait(); !slices.Contains([]netip.Addr{<-order, <-order, <-order}, user) {
		t.Error("the user waited behind the guesses")
	}
}

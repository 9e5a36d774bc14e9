package acme

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// directory is never dialled: these tests stop short of the CA.
const directory = "https://127.0.0.1:1/directory"

var shop = table.Subject{Host: "shop.example.com"}

func newManager(t *testing.T) *Manager {
	dir := statedir.At(t.TempDir())
	m, err := NewManager(NewBook(Config{Directory: directory, NewHosts: 3}), NewFolder(dir), dir, zap.NewNop())
	testkit.Must(t, err)
	return m
}

func certified(directory string, s table.Subject) Entry {
	c := testpki.NewCA("ca").Issue(s.Host)
	return Entry{Name: hostName(directory, s), Version: "1", Record: Record{Directory: directory, Tenant: s.Tenant, Host: s.Host, Chain: c.CertPEM, Key: c.KeyPEM}}
}

func TestWhoSignsAName(t *testing.T) {
	alone, private, cluster := Config{Public: true, Standalone: true}, Config{Standalone: true}, Config{Public: true}
	for _, c := range []struct {
		cfg        Config
		host, want string
	}{
		{alone, "shop.example.com", directory}, {alone, "localhost", "local"}, {alone, "*.app.localhost", "local"}, {alone, "nas.home.arpa", "local"},
		{alone, "shop.contest", directory}, {alone, "intranet", "no public CA"}, {alone, "*.example.com", "wildcard"}, {alone, "192.0.2.1", "not a DNS name"},
		{private, "shop.internal", directory}, {private, "intranet", directory}, {private, "shop.localhost", "local"},
		{cluster, "shop.test", "no public CA"}, {cluster, table.AnyHost, "needs a hostname"}, {cluster, "../x.example.com", "not a DNS name"},
	} {
		c.cfg.Directory = directory
		if got, err := c.cfg.directoryFor(c.host); !strings.Contains(got+textOf(err), c.want) {
			t.Errorf("%s: got %q, %v; want %q", c.host, got, err, c.want)
		}
	}
}

func TestNamesFitASecret(t *testing.T) {
	for _, host := range []string{"*.app.localhost", strings.Repeat("a.", 125) + "com", strings.Repeat("a-", 30) + "a." + strings.Repeat("a-", 30) + "a.com"} {
		if name := strings.Repeat("r", 63) + "-acme-" + hostName(directory, table.Subject{Host: host}); len(validation.IsDNS1123Subdomain(name)) > 0 {
			t.Errorf("%s is no name for a Secret", name)
		}
	}
}

func TestNoHourHasMoreThanFiveTries(t *testing.T) {
	var sum time.Duration
	for failures := 1; failures <= 5; failures++ {
		sum += backOff(failures)
	}
	if sum <= time.Hour || backOff(1000) != 4*time.Hour {
		t.Errorf("the sixth try comes after %s, and the pause grows to %s", sum, backOff(1000))
	}
}

func TestAdviceIsKeptWithinReason(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for advised, want := range map[time.Duration]time.Duration{60 * day: 60 * day, -day: time.Hour, 400 * day: 81 * day} {
		r := Record{Obtained: now}
		if r.schedule(&x509.Certificate{NotBefore: now, NotAfter: now.Add(90 * day)}, now.Add(advised)); r.RenewAt.Sub(now) != want {
			t.Errorf("advice of %s gives %s, want %s", advised, r.RenewAt.Sub(now), want)
		}
	}
}

func TestRacingRoutersCannotOverspend(t *testing.T) {
	m := newManager(t)
	var racing sync.WaitGroup
	var charged atomic.Int64
	for i := range 10 {
		racing.Go(func() {
			if err := m.charge(t.Context(), "a", table.Subject{Host: fmt.Sprint(i)}); err == nil {
				charged.Add(1)
			} else if !errors.Is(err, errSpent) {
				t.Error(err)
			}
		})
	}
	if racing.Wait(); charged.Load() != 3 {
		t.Errorf("%d hosts were let through, want 3", charged.Load())
	}
	testkit.Must(t, m.charge(t.Context(), "b", shop))
	_, err := change(t.Context(), m.store, spentName(directory, "a"), func(r *Record) (bool, error) {
		for key := range r.Spent {
			r.Spent[key] = time.Now().Add(-week)
		}
		return true, nil
	})
	testkit.Must(t, errors.Join(err, m.charge(t.Context(), "a", shop)))
}

func TestOnlyAdmittedHostsAreDue(t *testing.T) {
	m := newManager(t)
	set := func(name string, admitted bool, want int) {
		t.Helper()
		id := table.ID{Namespace: "a", Name: name}
		m.SetVerdicts([]compile.Update{{ID: id, Verdict: &compile.Verdict{ID: id, Admitted: admitted, Managed: []table.Subject{shop}}}})
		if tasks, _ := m.plan(time.Now()); len(tasks) != want {
			t.Errorf("after %s, admitted %t: %d hosts are due, want %d", name, admitted, len(tasks), want)
		}
	}
	set("one", false, 0)
	set("one", true, 1)
	set("two", true, 1)
	set("one", false, 1)
	set("two", false, 0)
}

func TestACertificateOutlastsAChangeOfCAAndABadRecord(t *testing.T) {
	b := NewBook(Config{Directory: directory})
	b.put(certified("https://before.test", shop))
	if s := b.standing(directory, shop, ""); s.chain == nil || s.current {
		t.Errorf("with another CA's certificate: %+v", s)
	}
	if s := b.standing(directory, table.Subject{Tenant: "b", Host: shop.Host}, ""); s.chain != nil {
		t.Error("a tenant has the certificate of the router's own ports")
	}
	b.put(certified(directory, shop))
	for text, want := range map[string]string{`{"key": "PRIVATE`: "is damaged", `{"format": 2}`: "is in format 2", `{"host": "x", "chain": "y"}`: "is damaged"} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "2"}, Data: map[string][]byte{recordKey: []byte(text)}}
		b.put((&Secrets{router: "r"}).entry("r-acme-"+hostName(directory, shop), secret))
		if s := b.standing(directory, shop, ""); !s.current || !strings.Contains(s.failure, want) || strings.Contains(s.failure, "PRIVATE") {
			t.Errorf("after %s: %+v", text, s)
		}
	}
}

// Later releases must find and read what this one writes.
func TestTheFormatStays(t *testing.T) {
	const at, written = `"2027-01-02T03:04:05Z"`, `{"format":1,"directory":"d","tenant":"t","host":"h","chain":"c","key":"k","obtained":T,"renewAt":T,"window":[T,T],"askAt":T,"lease":T,` +
		`"order":{"url":"u","key":"k","token":"t","answer":"a"},"challenge":"http-01","failure":{"count":1,"cause":"c","retryAt":T},"spent":{"/h":T}}`
	var r Record
	text := strings.ReplaceAll(written, "T", at)
	testkit.Must(t, json.Unmarshal([]byte(text), &r))
	if again, _ := json.Marshal(r); string(again) != text {
		t.Errorf("a record has become %s", again)
	}
	if names := fmt.Sprint(fileOf(hostName("d", shop)), " ", accountName("d", "t"), " ", spentName("d", "a")); names != "acme/shop.example.com-83cf84db33219efe.json account-4f2a95f592c382dd spent-a-28514a9455257ac7" {
		t.Errorf("the names have become %s", names)
	}
}

func TestSweepTakesOnlyWhatIsOfNoUse(t *testing.T) {
	m, long := newManager(t), time.Now().Add(-2*week)
	id, wanted := table.ID{Name: "route"}, table.Subject{Host: "wanted.example.com"}
	m.SetVerdicts([]compile.Update{{ID: id, Verdict: &compile.Verdict{ID: id, Admitted: true, Managed: []table.Subject{wanted}}}})
	for name, r := range map[string]Record{
		"valid": certified(directory, shop).Record, "account": {Key: "k"}, "failed-lately": {Host: "a", Failure: Failure{Count: 1, RetryAt: time.Now()}},
		hostName(directory, wanted): {Host: wanted.Host, Lease: long}, "old-host": {Host: "b", Lease: long}, "old-spent": {Spent: map[string]time.Time{"/b": long}},
	} {
		_, err := m.store.Put(t.Context(), Entry{Name: name, Record: r})
		testkit.Must(t, err)
	}
	testkit.Must(t, m.Read(t.Context(), m.store))
	m.sweep(t.Context())
	left, err := m.store.List(t.Context())
	if text := fmt.Sprint(left); err != nil || len(left) != 4 || strings.Contains(text, "{old-") {
		t.Errorf("%d records are left (%v)", len(left), err)
	}
}

func TestTheLocalCACannotSignAPublicName(t *testing.T) {
	m := newManager(t)
	for host, trusted := range map[string]bool{"localhost": true, "shop.test": true, "shop.example.com": false} {
		chain, _, err := (&job{Manager: m, want: &want{subject: table.Subject{Host: host}}}).signLocally(context.Background())
		testkit.Must(t, err)
		ca, err := os.ReadFile(m.dir.Path(localFile))
		testkit.Must(t, err)
		leaf, err := leafOf(chain)
		testkit.Must(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
		if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots}); (err == nil) != trusted {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func FuzzRecord(f *testing.F) {
	seed, _ := json.Marshal(certified(directory, shop).Record)
	f.Add(seed)
	f.Add([]byte(`{"host": "é", "challenge": "tls-alpn-01", "order": {"answer": "a"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, s := NewBook(Config{}), &Secrets{}
		b.put(s.entry("x", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"}, Data: map[string][]byte{recordKey: data}}))
		if b.put(s.entry("x", nil)); len(b.pages)+len(b.bySubject) > 0 {
			t.Error("a deleted record has left something behind")
		}
	})
}

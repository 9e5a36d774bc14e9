package drain

import (
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestFollower(t *testing.T) {
	var applied []Target
	f := &Follower{
		Router: "edge", Log: zap.NewNop(),
		Apply:    func(targets []Target) { applied = targets },
		Progress: func(t Target) Progress { return Progress{InFlight: len(t.Zone)} },
	}
	ask := func(revision string) (int, string) {
		w := httptest.NewRecorder()
		f.ServeHTTP(w, httptest.NewRequest("GET", path+"?"+url.Values{"revision": {revision}, "targets": {"zone east"}}.Encode(), nil))
		return w.Code, w.Body.String()
	}
	if code, _ := ask(""); code != 409 {
		t.Errorf("before the Namespace is read: %d", code)
	}

	home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: "1", Annotations: map[string]string{
		annotation("edge"): " zone  east,\npod web-1, node x, pod shop/web-2, zone east,", annotation("other"): "zone west",
	}}}
	f.Update(home)
	f.Update(nil)
	if want := []Target{{Zone: "east"}, {Namespace: "shop", Pod: "web-2"}}; !slices.Equal(applied, want) {
		t.Errorf("applied %v, want %v", applied, want)
	}
	if _, body := ask(revision(home, "edge")); !strings.Contains(body, `"inFlight":4`) {
		t.Errorf("got %s", body)
	}
	guess := home.DeepCopy()
	guess.UID = ""
	if code, _ := ask(revision(guess, "edge")); code != 409 {
		t.Errorf("without the Namespace's UID: %d", code)
	}

	delete(home.Annotations, annotation("edge"))
	if f.Update(home); len(applied) > 0 {
		t.Errorf("still applied: %v", applied)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "zone a, pod shop/web-1", `zone "`, "pod a/b/c", "zone a b,,pod /"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		targets, _ := parse(text)
		again, err := parse(format(targets))
		if err != nil || !slices.Equal(again, targets) || strings.ContainsAny(format(targets), "\"\\\n") {
			t.Errorf("%v is written as %q, and read as %v (%v)", targets, format(targets), again, err)
		}
	})
}

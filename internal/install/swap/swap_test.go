package swap

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestRevisionSurvivesTheWayToTheWebhook(t *testing.T) {
	for _, sent := range []Swap{
		{},
		{Env: map[string]string{}, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}},
		{Env: map[string]string{"A": ""}, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("0.5")}}},
	} {
		var got Swap
		if err := json.Unmarshal(encode(&sent), &got); err != nil {
			t.Fatal(err)
		}
		if got.Revision() != sent.Revision() {
			t.Errorf("%s arrives as %s", encode(&sent), encode(&got))
		}
	}
}

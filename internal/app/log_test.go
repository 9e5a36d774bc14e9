package app

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/settings"
)

func TestTextLogsCannotBeForged(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	const evil = "x\nERROR forged \x1b[2J"
	newLogger(settings.Log{Format: "text"}, out).With(zap.String("early", evil)).Warn(evil, zap.String("late", evil))
	text, err := os.ReadFile(out.Name())
	if got := string(text); err != nil || strings.Count(got, "\n") != 1 || strings.Contains(got, "\x1b") || strings.Count(got, "forged") != 3 {
		t.Errorf("got %q, %v; want one line of plain text", got, err)
	}
}

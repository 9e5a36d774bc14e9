package app

import (
	"os"
	"strconv"
	"strings"
	"unicode"

	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/zonerouter/zonerouter/internal/settings"
)

func newLogger(s settings.Log, out *os.File) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.TimeKey, config.EncodeTime = "time", zapcore.ISO8601TimeEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(config)

	if terminal := term.IsTerminal(int(out.Fd())); s.Format == "text" || s.Format == "auto" && terminal {
		config.ConsoleSeparator, config.EncodeLevel = " ", zapcore.CapitalLevelEncoder
		if terminal {
			config.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05.000")
			if os.Getenv("NO_COLOR") == "" {
				config.EncodeLevel = zapcore.CapitalColorLevelEncoder
			}
		}
		encoder = plainText{zapcore.NewConsoleEncoder(config)}
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(out), s.Level))
}

// plainText quotes a message that holds control characters. The console encoder
// escapes only fields, and a message may repeat what a tenant wrote.
type plainText struct{ zapcore.Encoder }

func (e plainText) Clone() zapcore.Encoder { return plainText{e.Encoder.Clone()} }

func (e plainText) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	if strings.ContainsFunc(entry.Message, unicode.IsControl) {
		entry.Message = strconv.Quote(entry.Message)
	}
	return e.Encoder.EncodeEntry(entry, fields)
}

// atLeastInfo logs klog's verbose messages as info. Its own verbosity has
// already chosen them, and zap would take them for debug messages or less.
type atLeastInfo struct{ zapcore.Core }

func (c atLeastInfo) Enabled(level zapcore.Level) bool {
	return c.Core.Enabled(max(level, zapcore.InfoLevel))
}

func (c atLeastInfo) With(fields []zapcore.Field) zapcore.Core {
	return atLeastInfo{c.Core.With(fields)}
}

func (c atLeastInfo) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	entry.Level = max(entry.Level, zapcore.InfoLevel)
	return c.Core.Check(entry, checked)
}

func (c *Config) logNotes() {
	for _, note := range c.settings.Notes {
		level := zap.InfoLevel
		if note.Warning {
			level = zap.WarnLevel
		}
		c.Log.Log(level, strings.TrimSpace(note.Setting+" "+note.Message))
	}
}

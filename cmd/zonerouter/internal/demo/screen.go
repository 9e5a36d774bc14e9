package demo

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// pipedInterval is the time between status lines when they cannot be redrawn.
const pipedInterval = 2 * time.Second

// screen is standard output. On a terminal, a live line stays beneath all else
// that is written.
type screen struct {
	terminal bool

	mu    sync.Mutex
	line  string
	shown time.Time
	// cooked is the state to return standard input to, if it was changed.
	cooked *term.State
}

func newScreen() *screen { return &screen{terminal: term.IsTerminal(int(os.Stdout.Fd()))} }

// Write writes whole lines.
func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.terminal {
		return os.Stdout.Write(p)
	}
	s.redraw(strings.ReplaceAll(string(p), "\n", "\r\n")) // A raw terminal adds no carriage return.
	return len(p), nil
}

func (s *screen) redraw(above string) { fmt.Print("\r\x1b[K", above, s.line) }

// show replaces the live line.
func (s *screen) show(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.line = line
	if s.terminal {
		s.redraw("")
	} else if time.Since(s.shown) >= pipedInterval {
		s.shown = time.Now()
		fmt.Println(line)
	}
}

// keys returns the keys as they are pressed, or nil if there is no keyboard.
// Ctrl-C is then a key too, and not a signal.
func (s *screen) keys() <-chan byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	input := int(os.Stdin.Fd())
	// A job in the background would be stopped for touching the terminal.
	if foreground, err := unix.IoctlGetInt(input, unix.TIOCGPGRP); !s.terminal || err != nil || foreground != syscall.Getpgrp() {
		return nil
	}
	var err error
	if s.cooked, err = term.MakeRaw(input); err != nil {
		return nil
	}
	keys := make(chan byte)
	go func() {
		defer close(keys)
		for reader := bufio.NewReader(os.Stdin); ; {
			key, err := reader.ReadByte()
			if err != nil {
				return
			}
			keys <- key
		}
	}()
	return keys
}

func (s *screen) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cooked != nil {
		_ = term.Restore(int(os.Stdin.Fd()), s.cooked) // The terminal may be gone.
	}
	if s.terminal && s.line != "" {
		fmt.Println()
	}
}

// logger shows the router's warnings and errors above the live line.
func (s *screen) logger() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", EncodeTime: zapcore.TimeEncoderOfLayout(time.TimeOnly), MessageKey: "message",
		EncodeDuration: zapcore.StringDurationEncoder, ConsoleSeparator: " ",
	})
	return zap.New(zapcore.NewCore(terse{encoder}, zapcore.AddSync(s), zap.WarnLevel))
}

// terse says of a pod only its name, so that the instructions stay on the screen.
type terse struct{ zapcore.Encoder }

func (e terse) Clone() zapcore.Encoder { return terse{e.Encoder.Clone()} }

func (e terse) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	if i := slices.IndexFunc(fields, func(f zapcore.Field) bool { return f.Key == "pod" }); i >= 0 {
		entry.Message, fields = fields[i].String+": "+entry.Message, nil
	}
	return e.Encoder.EncodeEntry(entry, fields)
}

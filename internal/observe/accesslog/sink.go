package accesslog

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/record"
)

const (
	// batchDelay is how long a line waits for others to share its write.
	batchDelay = 20 * time.Millisecond
	// batchSize ends that wait early, while the lines are still in the cache.
	batchSize = 128 << 10
	// backlog is how much each processor holds for a slow destination.
	backlog = 2 << 20
	// closeTimeout is how long a stuck destination can delay the exit.
	closeTimeout = 2 * time.Second
	// complaintInterval spaces the warnings about a failing destination.
	complaintInterval = time.Minute
)

// destination takes batches of lines, each of which ends with a line feed and
// holds no other. One goroutine uses it.
type destination interface {
	// write returns how many lines went out, and why the rest did not.
	write(batch []byte, lines int) (written int, err error)
	close()
}

// sink gathers lines in a buffer for each processor, which one goroutine carries
// to the destination. A request waits for no write; if its buffer is full, its
// line is dropped and counted.
type sink struct {
	name    string
	to      destination
	log     *zap.Logger
	buffers *percpu.Set[buffer]

	pending, full, rotated chan struct{}
	stop, stopped          chan struct{}

	written, dropped atomic.Uint64
	complained       time.Time
}

type buffer struct {
	mu    sync.Mutex // held to add a line or swap data, never for I/O
	data  []byte
	lines int
	clock clock
	// scratch describes a connection, since a Record on the stack would escape.
	scratch record.Record
}

func newSink(name string, to destination, log *zap.Logger) *sink {
	s := &sink{
		name: name, to: to, log: log, buffers: percpu.New[buffer](),
		pending: make(chan struct{}, 1), full: make(chan struct{}, 1), rotated: make(chan struct{}, 1),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	go s.run()
	return s
}

// begin returns a locked buffer to which to append one line, or nil.
func (s *sink) begin() *buffer {
	b := s.buffers.Local()
	b.mu.Lock()
	if len(b.data) >= backlog {
		b.mu.Unlock()
		s.dropped.Add(1)
		return nil
	}
	return b
}

// commit takes the buffer's data with the new line, and unlocks the buffer.
func (s *sink) commit(b *buffer, data []byte) {
	before := len(b.data)
	b.data = data
	b.lines++
	b.mu.Unlock()
	if before == 0 {
		pause.Wake(s.pending)
	}
	if before < batchSize && len(data) >= batchSize {
		pause.Wake(s.full)
	}
}

func (s *sink) run() {
	defer close(s.stopped)
	defer s.to.close()
	var spare []byte
	delay := time.NewTimer(batchDelay)
	for running := true; running; spare = s.flush(spare) {
		select {
		case <-s.pending:
			delay.Reset(batchDelay)
			select {
			case <-delay.C:
			case <-s.full:
			}
		case <-s.rotated:
			if f, ok := s.to.(*file); ok {
				_ = f.follow() // The next write reports the same error.
			}
		case <-s.stop:
			running = false
		}
	}
}

// flush swaps each buffer for the one written before it, and returns the last.
func (s *sink) flush(spare []byte) []byte {
	for b := range s.buffers.All() {
		b.mu.Lock()
		batch, lines := b.data, b.lines
		if lines > 0 {
			b.data, b.lines = spare[:0], 0
		}
		b.mu.Unlock()
		if lines == 0 {
			continue
		}
		written, err := s.to.write(batch, lines)
		s.written.Add(uint64(written))
		s.dropped.Add(uint64(lines - written))
		if err != nil && time.Since(s.complained) > complaintInterval {
			s.complained = time.Now()
			s.log.Warn("access log lines are being dropped", zap.String("sink", s.name), zap.Error(err))
		}
		spare = batch
	}
	return spare
}

// Reopen lets go of a log file that has been rotated, without waiting for the
// next line to notice that.
func (l *Logger) Reopen() {
	for _, s := range l.sinks() {
		pause.Wake(s.rotated)
	}
}

func (s *sink) close() {
	close(s.stop)
	select {
	case <-s.stopped:
	case <-time.After(closeTimeout):
		s.log.Warn("the access log's last lines were not taken", zap.String("sink", s.name))
	}
}

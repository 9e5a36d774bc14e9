package accesslog

import (
	"bytes"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// rotationCheck is how often a log file is compared with what its path names.
const rotationCheck = time.Second

// file is a log file, or standard output.
type file struct {
	path    string // empty for standard output
	file    *os.File
	checked time.Time
	torn    bool // the last write ended inside a line
}

func openFile(path string) (*file, error) {
	if path == "-" {
		// Go ends a program whose descriptor 1 is a broken pipe, but not for a copy of it.
		fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, os.NewSyscallError("fcntl", err)
		}
		return &file{file: os.NewFile(uintptr(fd), "standard output")}, nil
	}
	f := &file{path: path}
	return f, f.open()
}

func (f *file) open() error {
	// O_NONBLOCK makes a named pipe without a reader an error instead of a wait.
	opened, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|unix.O_NONBLOCK, 0o640)
	if err != nil {
		return err
	}
	f.close()
	f.file = opened
	return nil
}

// rotated reports whether the file has been renamed or removed.
func (f *file) rotated() bool {
	if f.path == "" || time.Since(f.checked) < rotationCheck {
		return false
	}
	f.checked = time.Now()
	named, _ := os.Stat(f.path)
	held, _ := f.file.Stat()
	return !os.SameFile(named, held)
}

func (f *file) write(batch []byte, lines int) (int, error) {
	if f.rotated() {
		_ = f.open() // on failure the old file serves until the next check
	}
	if f.torn {
		if _, err := f.file.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := f.file.Write(batch)
	if f.torn = n > 0 && batch[n-1] != '\n'; err != nil {
		lines = bytes.Count(batch[:n], []byte{'\n'})
	}
	return lines, err
}

func (f *file) close() {
	if f.file != nil {
		f.file.Close()
	}
}

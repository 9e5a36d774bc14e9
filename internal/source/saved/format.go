package saved

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// The file of objects, in which a field is its length as a uvarint and then its bytes:
//
//	"zonerouter objects 1\n"
//	a field with the header, in JSON
//	for each object, four fields: kind, namespace, name, and the object itself
//	the SHA-256 of all that, in 32 bytes
//
// An object is as [object.Encode] gives it. A release skips the kinds that it does not know.
const (
	objectsFile = "cluster/objects"
	magic       = "zonerouter objects "
	version     = "1"
)

type header struct {
	// Scope says which objects these are.
	Scope string `json:"scope"`
	// AsOf is when they were last known to be the cluster's.
	AsOf time.Time `json:"asOf"`
}

// confirmationFile renews header.AsOf while nothing changes, for a few bytes.
const confirmationFile = "cluster/confirmed.json"

type confirmation struct {
	// Objects is the checksum of the file that this is about.
	Objects []byte    `json:"objects"`
	AsOf    time.Time `json:"asOf"`
}

type writer struct {
	buffer *bufio.Writer
}

// writeObjects writes a whole file, and returns its checksum.
func writeObjects(to io.Writer, h header, fill func(writer) error) (sum []byte, err error) {
	hash := sha256.New()
	w := writer{bufio.NewWriterSize(io.MultiWriter(to, hash), 64<<10)}
	text, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	_, _ = w.buffer.WriteString(magic + version + "\n") // Flush reports the first error.
	w.field(text)
	if err := errors.Join(fill(w), w.buffer.Flush()); err != nil {
		return nil, err
	}
	sum = hash.Sum(nil)
	_, err = to.Write(sum)
	return sum, err
}

func (w writer) field(data []byte) {
	_, _ = w.buffer.Write(binary.AppendUvarint(w.buffer.AvailableBuffer(), uint64(len(data)))) // As above.
	_, _ = w.buffer.Write(data)
}

func (w writer) object(key object.Key, data []byte) {
	w.field([]byte(key.Kind))
	w.field([]byte(key.Namespace))
	w.field([]byte(key.Name))
	w.field(data)
}

var errDamaged = errors.New("it is cut short or damaged")

// reader reads a file whose checksum is right.
type reader struct {
	header
	sum []byte

	input *bufio.Reader
	size  int64
	data  []byte
}

func openObjects(file *os.File) (*reader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return readObjects(file, info.Size())
}

func readObjects(file io.ReaderAt, size int64) (*reader, error) {
	r := &reader{size: max(size-sha256.Size, 0), sum: make([]byte, sha256.Size)}
	r.input = bufio.NewReaderSize(io.NewSectionReader(file, 0, r.size), 64<<10)
	line, err := r.input.ReadSlice('\n')
	found, ours := bytes.CutPrefix(bytes.TrimSuffix(line, []byte("\n")), []byte(magic))
	switch {
	case err != nil || !ours:
		return nil, errDamaged
	case string(found) != version:
		return nil, fmt.Errorf("it is in format %.10q, and this release reads format %s", found, version)
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, r.size)); err != nil {
		return nil, err
	}
	if _, err := file.ReadAt(r.sum, r.size); err != nil || !bytes.Equal(r.sum, hash.Sum(nil)) {
		return nil, errDamaged
	}
	if text, err := r.field(); err != nil || json.Unmarshal(text, &r.header) != nil {
		return nil, errDamaged
	}
	return r, nil
}

// field returns bytes that are valid until the next call.
func (r *reader) field() ([]byte, error) {
	length, err := binary.ReadUvarint(r.input)
	if err != nil || length > uint64(r.size) {
		return nil, errDamaged
	}
	if uint64(cap(r.data)) < length {
		r.data = make([]byte, length)
	}
	if _, err := io.ReadFull(r.input, r.data[:length]); err != nil {
		return nil, errDamaged
	}
	return r.data[:length], nil
}

// each visits the objects. Their data is valid during the visit.
func (r *reader) each(visit func(object.Key, []byte)) error {
	for {
		if _, err := r.input.Peek(1); err == io.EOF {
			return nil
		}
		var names [3]string
		for i := range names {
			name, err := r.field()
			if err != nil {
				return err
			}
			names[i] = string(name)
		}
		data, err := r.field()
		if err != nil {
			return err
		}
		visit(object.Key{Kind: object.Kind(names[0]), Namespace: names[1], Name: names[2]}, data)
	}
}

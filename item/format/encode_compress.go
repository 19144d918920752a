package format

import (
	"bufio"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

type frameWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// A compressor takes about a megabyte to set up, which is too much for each frame of each file.
var gzipWriters, zstdWriters sync.Pool

// gzipLevel packs JSON lines nearly as well as the default level, in much less time.
const gzipLevel = 3

// writeFrame compresses what fill writes as one frame. Frames laid end to end are a valid file.
func (c Compression) writeFrame(w io.Writer, fill func(io.Writer) error) (err error) {
	if c == Uncompressed {
		return fill(w)
	}
	pool := &gzipWriters
	if c == Zstd {
		pool = &zstdWriters
	}
	frame, ok := pool.Get().(frameWriter)
	if !ok {
		if frame, err = c.newFrameWriter(); err != nil {
			return err
		}
	}
	defer pool.Put(frame)
	buffered := bufio.NewWriter(w) // Deflate writes a few hundred bytes at a time.
	frame.Reset(buffered)
	if err := fill(frame); err != nil {
		return err
	}
	if err := frame.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (c Compression) newFrameWriter() (frameWriter, error) {
	if c == Gzip {
		return gzip.NewWriterLevel(nil, gzipLevel)
	}
	return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
}

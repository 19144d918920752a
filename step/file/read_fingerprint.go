package file

import (
	"context"
	"hash/crc32"
	"io"
)

// A fingerprint is the size of a file and a checksum of as much of it as has been read. Going on in any file
// that fits it neither loses nor doubles an item.
type fingerprint struct {
	Size int64  `json:"size"`
	Read int64  `json:"read"`
	Sum  uint32 `json:"sum"`
}

// add takes in those of the bytes at an offset that are read for the first time.
func (f *fingerprint) add(offset int64, data []byte) {
	if known := f.Read - offset; known >= 0 && known < int64(len(data)) {
		f.Sum = crc32.Update(f.Sum, crc32.IEEETable, data[known:])
		f.Read = offset + int64(len(data))
	}
}

func (f fingerprint) fits(ctx context.Context, store storage, file storedFile) (bool, error) {
	if f.Size == 0 || f.Size != file.Size { // A pipe has no size, and cannot be read twice.
		return false, nil
	}
	content, err := store.open(ctx, file, 0)
	if err != nil {
		return false, err
	}
	defer content.Close()
	found := fingerprint{Size: file.Size}
	_, err = io.Copy(io.Discard, io.LimitReader(&storedBytes{ReadCloser: content, ctx: ctx, seen: &found}, f.Read))
	return err == nil && found == f, err
}

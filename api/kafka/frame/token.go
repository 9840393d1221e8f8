package frame

import (
	"bytes"
	"context"
	"fmt"
)

// MaxToken is the size of the largest token, and of the largest request that takes no budget.
const MaxToken = inboxSize

// Token returns the next frame, which is not a request but a bare SASL message, and so may be very short.
func (r *Reader) Token(ctx context.Context) ([]byte, error) {
	if err := r.fill(ctx, PrefixSize); err != nil {
		return nil, err
	}
	size := r.size()
	if size < 0 || size > MaxToken {
		return nil, fmt.Errorf("a SASL message gives its size as %d bytes, and the limit is %d", size, MaxToken)
	}
	r.start += PrefixSize
	if err := r.fill(ctx, size); err != nil {
		return nil, err
	}
	r.start += size
	return bytes.Clone(r.inbox[r.start-size : r.start]), nil
}

package serde

import (
	"math"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

func check[T any](t *testing.T, s Format[T], v T, want []byte) {
	t.Helper()
	got, err := s.Serialize([]byte{}, v)
	if err != nil || string(got) != string(want) || (got == nil) != (want == nil) {
		t.Errorf("%v gives %#v and %v, want %#v", v, got, err, want)
	}
	read, err := s.Deserialize(want)
	if again, _ := s.Serialize([]byte{}, read); err != nil || string(again) != string(want) || (again == nil) != (want == nil) {
		t.Errorf("%#v is read as %v and %v, want %v", want, read, err, v)
	}
}

func TestFormats(t *testing.T) {
	check(t, Bytes(), []byte{0xff}, []byte{0xff})
	check(t, Bytes(), []byte{}, []byte{})
	check(t, Bytes(), nil, nil)
	check(t, String(), "é", []byte{0xc3, 0xa9})
	check(t, String(), "", []byte{})
	check(t, Int16(), -2, []byte{0xff, 0xfe})
	check(t, Int32(), 258, []byte{0, 0, 1, 2})
	check(t, Int64(), math.MinInt64, []byte{0x80, 0, 0, 0, 0, 0, 0, 0})
	check(t, JSON[map[string]int](), map[string]int{"teas": 2}, []byte(`{"teas":2}`))
	check(t, Protobuf[*wrapperspb.StringValue](), wrapperspb.String("a"), []byte{0x0a, 1, 'a'})
	check(t, Protobuf[*wrapperspb.StringValue](), wrapperspb.String(""), []byte{})
	check(t, Protobuf[*wrapperspb.StringValue](), nil, nil)
	check(t, None(), struct{}{}, nil)
	if _, err := Int32().Deserialize([]byte{1, 2}); err == nil || err.Error() != "an int32 has 4 bytes, and this has 2" {
		t.Errorf("two bytes as an int32: %v", err)
	}
	if _, err := JSON[float64]().Serialize([]byte{}, math.NaN()); err == nil {
		t.Error("NaN was written as JSON")
	}
}

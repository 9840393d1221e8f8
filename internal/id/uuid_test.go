package id

import "testing"

func TestIDSurvivesTextAndBytes(t *testing.T) {
	for range 1000 {
		topic := New[Topic]()
		var parsed Topic
		if err := parsed.UnmarshalText([]byte(topic.String())); err != nil || parsed != topic || FromBytes[Topic](topic.Bytes()) != topic {
			t.Fatalf("%s came back as %s (%v)", topic, parsed, err)
		}
		if topic.String()[0] == '-' {
			t.Fatalf("%s looks like a flag", topic)
		}
	}
	if new(Topic).UnmarshalText([]byte("short")) == nil || !FromBytes[Topic]([]byte{1}).IsZero() {
		t.Fatal("a short id was accepted")
	}
}

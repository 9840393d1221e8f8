package buffer

import "testing"

func TestEverySizeFitsItsClassWithLittleWaste(t *testing.T) {
	for n := 1; n <= 1<<largestShift; n += 1 + n/97 {
		class, size := classOf(n)
		if size < n || n > 1<<smallestShift && size-n > size/5 || class >= classes {
			t.Fatalf("%d bytes get class %d of %d bytes", n, class, size)
		}
		if again, _ := classOf(size); again != class {
			t.Fatalf("a buffer of class %d returns to class %d", class, again)
		}
	}
}

func TestBudgetCountsABufferOnceUntilItsLastRelease(t *testing.T) {
	budget := NewBudget(1500)
	first, second := Get(1024), Get(1024)
	for range 2 {
		if !budget.Admit(first) {
			t.Fatal("a buffer that fits was refused")
		}
	}
	first.Retain()
	first.Release()
	if budget.Admit(second) || budget.Admit(nil) || budget.Used() != 1024 {
		t.Fatalf("%d bytes are counted, want the first buffer alone", budget.Used())
	}
	first.Release()
	if !budget.Admit(second) {
		t.Fatal("the room of a released buffer was not given back")
	}
}

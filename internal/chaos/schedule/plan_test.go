package schedule

import (
	"slices"
	"testing"
	"time"
)

const seeds = 200

func TestASeedGivesOnePlan(t *testing.T) {
	backward := Kinds()
	slices.Reverse(backward)
	plan := Plan(7, time.Minute, Kinds(), Promise{Losses: 1})
	if again := Plan(7, time.Minute, backward, Promise{Losses: 1}); !slices.Equal(plan, again) {
		t.Errorf("one seed gave\n%v and\n%v", plan, again)
	}
	if slices.Equal(plan, Plan(8, time.Minute, Kinds(), Promise{Losses: 1})) {
		t.Error("two seeds gave one plan")
	}
}

func TestPlansStayWithinThePromiseAndUseAllOfIt(t *testing.T) {
	for _, promise := range []Promise{{0, false}, {1, false}, {2, false}, {0, true}, {1, true}} {
		most, blackouts := 0, 0
		for seed := range uint64(seeds) {
			var losses, wipes []Step
			for _, s := range Plan(seed, time.Minute, Kinds(), promise) {
				over := func(earlier Step) bool { return earlier.repaired() <= s.At }
				losses, wipes = slices.DeleteFunc(losses, over), slices.DeleteFunc(wipes, over)
				crowd := s.Target == AllBrokers || s.Target == AllNodes || s.Target == AllControllers
				destroys := s.Kind == Wipe || s.Form == Flip || s.Form == Failing || s.Kind == Power && !promise.Synced
				switch {
				case destroys && crowd:
					t.Fatalf("seed %d, %+v: %+v", seed, promise, s)
				case destroys && s.Target.HitsBrokers():
					losses = append(losses, s)
				case s.Kind == Wipe:
					wipes = append(wipes, s)
				case s.Kind == Power && s.Target == AllNodes:
					blackouts++
				}
				if len(losses) > promise.Losses || len(wipes) > 1 || s.At+s.For > time.Minute {
					t.Fatalf("seed %d, %+v: %+v, with %+v and %+v", seed, promise, s, losses, wipes)
				}
				most = max(most, len(losses))
			}
		}
		if most != promise.Losses || promise.Synced != (blackouts > 0) {
			t.Errorf("%+v: at most %d losses at once, and %d power cuts of all nodes", promise, most, blackouts)
		}
	}
}

func TestAMinuteHasEveryKindOverlapsAndLulls(t *testing.T) {
	for seed := range uint64(seeds) {
		plan := Plan(seed, time.Minute, Kinds(), Promise{Losses: 1})
		for _, kind := range Kinds() {
			if !slices.ContainsFunc(plan, func(s Step) bool { return s.Kind == kind }) {
				t.Errorf("seed %d has no %s", seed, kind)
			}
		}
		overlaps, lulls, quiet := 0, 0, time.Duration(0)
		for i, s := range plan[1:] {
			if s.At < plan[i].At+plan[i].For {
				overlaps++
			}
			if quiet = max(quiet, plan[i].At+plan[i].For); s.At >= quiet+time.Second {
				lulls++
			}
		}
		if overlaps < len(plan)/5 || lulls < 4 {
			t.Errorf("seed %d: %d of %d faults overlap the one before, with %d lulls", seed, overlaps, len(plan), lulls)
		}
	}
}

func TestOnlyTheChosenKindsArePlanned(t *testing.T) {
	plan := Plan(1, time.Minute, []Kind{Wipe}, Promise{})
	if len(plan) == 0 || slices.ContainsFunc(plan, func(s Step) bool { return s.Kind != Wipe || s.Target.HitsBrokers() }) {
		t.Errorf("planned %+v", plan)
	}
	if plan := Plan(1, time.Minute, nil, Promise{}); len(plan) > 0 {
		t.Errorf("planned %+v", plan)
	}
}

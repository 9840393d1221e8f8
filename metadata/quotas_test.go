package metadata_test

import (
	"slices"
	"testing"

	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	"github.com/sluicemq/sluice/quota"
)

func TestQuotasSurviveEntriesAndSnapshots(t *testing.T) {
	kept := quota.Quota{Entity: quota.Entity{User: quota.Name{Text: "alice"}, ClientID: quota.Name{Default: true}}, Rates: quota.Rates{1, 2}}
	gone := quota.Entity{User: quota.Name{Default: true}, ClientID: quota.Name{Text: "app"}}
	image := metadatatest.New(1).Image()
	for _, step := range []struct{ put, want []quota.Quota }{
		{put: []quota.Quota{kept, {Entity: gone, Rates: quota.Rates{3}}}, want: []quota.Quota{kept, {Entity: gone, Rates: quota.Rates{3}}}},
		{put: []quota.Quota{{Entity: gone}}, want: []quota.Quota{kept}},
	} {
		e := image.Edit()
		e.PutQuotas(step.put...)
		image = must(image.Apply(image.Version()+1, e.Entry()))
		for _, im := range []*metadata.Image{image, must(metadata.Unmarshal(image.Marshal()))} {
			if got := im.Quotas().All(); !slices.Equal(got, step.want) {
				t.Errorf("got %+v, want %+v", got, step.want)
			}
		}
	}
}

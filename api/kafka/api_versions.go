package kafkaapi

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

const apiVersionsSoftware = 3 // the first version in which a client names itself

// At this level of this feature, clients that can do so add partitions by writing and get a new epoch with each end
// of a transaction (KIP-890).
const (
	transactionFeature = "transaction.version"
	bumpingLevel       = 2
)

// softwareName is the form that Kafka requires of a client's name and version (KIP-511).
var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (c *conn) apiVersions(req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	if req.Version >= apiVersionsSoftware &&
		(!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)) {
		resp.ErrorCode = int16(errcode.InvalidRequest)
		return resp
	}
	resp.ApiKeys, resp.FinalizedFeaturesEpoch = c.requests.versions(), 0
	resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: transactionFeature, MinVersion: 1, MaxVersion: bumpingLevel}}
	resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{
		{Name: transactionFeature, MinVersionLevel: bumpingLevel, MaxVersionLevel: bumpingLevel},
	}
	return resp
}

// refuseAPIVersions answers a version from the future in version 0, which every client reads, with the versions
// that it may try instead.
func (c *conn) refuseAPIVersions(r request) error {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode, resp.ApiKeys = int16(errcode.UnsupportedVersion), c.requests.versions()
	r.version = 0
	r.counter.Refused(errcode.UnsupportedVersion)
	return c.reply(r, resp)
}

func (t table) versions() []kmsg.ApiVersionsResponseApiKey {
	var all []kmsg.ApiVersionsResponseApiKey
	for _, k := range t {
		if k != nil {
			all = append(all, kmsg.ApiVersionsResponseApiKey{ApiKey: k.key.Int16(), MinVersion: k.oldest, MaxVersion: k.newest})
		}
	}
	return all
}

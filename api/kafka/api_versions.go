package kafkaapi

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

const apiVersionsSoftware = 3 // the first version in which a client names itself

// softwareName is the form that Kafka requires of a client's name and version (KIP-511).
var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (c *conn) apiVersions(req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	if req.Version >= apiVersionsSoftware &&
		(!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)) {
		resp.ErrorCode = int16(errcode.InvalidRequest)
		return resp
	}
	resp.ApiKeys = c.requests.versions()
	return resp
}

// refuseAPIVersions answers a version from the future in version 0, which every client reads, with the versions
// that it may try instead.
func (c *conn) refuseAPIVersions(r request) error {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode, resp.ApiKeys = int16(errcode.UnsupportedVersion), c.requests.versions()
	r.version = 0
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

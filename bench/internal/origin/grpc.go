package origin

import (
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// newGRPC returns a server that answers any unary call with the site's body.
func (o *Origin) newGRPC() *grpc.Server {
	reply := wrapperspb.Bytes(o.body)
	return grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(new(wrapperspb.BytesValue)); err != nil {
			return err
		}
		ctx := stream.Context()
		from, _ := peer.FromContext(ctx)
		headers, _ := metadata.FromIncomingContext(ctx)
		host := strings.Join(headers[":authority"], "")
		if err := o.admit(from.LocalAddr, []byte(host), func(header string) bool { return len(headers.Get(header)) > 0 }); err != nil {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		return stream.SendMsg(reply)
	}))
}

// Package budget keeps what clients and pods can make the router hold within the
// memory, connections and descriptors that it has.
//
// Whatever a peer can grow is charged to a [Meter]. The meters add up, in
// batches, to one total for the process, whose share of the room gives the
// [Level]. That is all that the request path does. It records nothing of whose
// memory it is, and a charge never fails.
//
// A [Governor] finds that out only when something runs short. It takes a census
// of the connections, works out fair shares, and gives up the least valuable
// first: idle connections, stalled transfers, and then the work of the tenants
// that are beyond their share. Should the total outrun it, readers wait in
// [Await] until it has caught up.
package budget

"""Events for the operator's webhooks. Each is stored in the transaction of what it announces."""

import uuid

from sqlalchemy.orm import Session

from tercel_core.state.tables import Delivery, Json, now


def announce(session: Session, type: str, data: Json) -> None:
    time = now().isoformat().replace("+00:00", "Z")
    event = {"id": uuid.uuid4().hex, "type": type, "timestamp": time, "data": data}
    session.add(Delivery(event=event))

"""A phone company's ordinary REST backend. `uvicorn tests.tools.telco_api:app` serves it."""

from typing import Annotated, Literal

from fastapi import FastAPI, Header, HTTPException
from pydantic import BaseModel, Field

app = FastAPI(generate_unique_id_function=lambda route: route.name)

EMAILS = {"A1": "ana@example.com", "A2": "bo@example.com"}
INVOICES = {
    "INV-1": {"invoice_id": "INV-1", "account_id": "A1", "total_eur": 64.2, "roaming_eur": 39.2},
    "INV-2": {"invoice_id": "INV-2", "account_id": "A2", "total_eur": 777.5, "roaming_eur": 0},
}
credits = {}  # by idempotency key


class Details(BaseModel):
    account_id: str
    email: str


class Credit(BaseModel):
    amount_eur: float = Field(gt=0)
    invoice_id: str
    reason: str | None = None


@app.post("/identify")
def identify(details: Details):
    """Check an account's number and email address."""
    if EMAILS.get(details.account_id) != details.email.lower():
        raise HTTPException(401, "No account has those details.")
    return {"account_id": details.account_id}


@app.get("/accounts/{account_id}/invoices")
def list_invoices(account_id: str, limit: int = 10):
    """The account's invoices, newest first."""
    return [each for each in INVOICES.values() if each["account_id"] == account_id][:limit]


@app.get("/invoices/{invoice_id}")
def get_invoice(invoice_id: str):
    """One invoice."""
    if invoice_id not in INVOICES:
        raise HTTPException(404, "There is no such invoice.")
    return INVOICES[invoice_id]


@app.post("/accounts/{account_id}/credits")
def issue_credit(account_id: str, credit: Credit, idempotency_key: Annotated[str, Header()]):
    """Credit an amount to the account."""
    credits.setdefault(idempotency_key, (account_id, credit.amount_eur))
    return {"credit_id": f"C-{len(credits)}"}


@app.post("/accounts/{account_id}/invoices/{invoice_id}/resend")
def resend_invoice(account_id: str, invoice_id: str, format: Literal["pdf", "csv"]):
    """Email an invoice again."""
    return {"sent": f"{invoice_id}.{format}", "to": EMAILS.get(account_id)}


@app.delete("/accounts/{account_id}", status_code=204)
def delete_account(account_id: str):
    """Close the account for good."""

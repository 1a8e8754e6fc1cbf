"""What is kept of conversations: transcripts, actions, tickets and costs."""

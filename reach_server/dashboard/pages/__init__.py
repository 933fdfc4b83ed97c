"""One module a page: what it asks the service for, and what its forms do."""

"""Text to vectors, and their cache."""

from reach_server.encoding.encoder import Encoder
from reach_server.settings.encoder import EncoderSettings


def load_encoders(settings: EncoderSettings) -> list[Encoder]:
    """The encoder for any language, then the one for English if there is one. Blocks, and may download them."""
    if settings.base_url:
        from reach_server.encoding.remote import RemoteEncoder

        return [RemoteEncoder(settings)]
    from reach_server.encoding import local

    return [local.load(model) for model in dict.fromkeys([settings.model, settings.english_model]) if model]

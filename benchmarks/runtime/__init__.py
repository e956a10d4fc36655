"""The runtime beside CTranslate2."""

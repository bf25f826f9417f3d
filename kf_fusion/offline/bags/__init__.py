"""Files to messages: every format of bag, whole or cut off."""
